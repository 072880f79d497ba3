/* A catalog's entries sorted by name or by path. Sorting, unlike hashing, has no input that makes it slow. */
#pragma once

#include "tensor/catalog.h"

enum order_key { BY_NAME, BY_PATH };

/* Equal keys stay in the catalog's order. */
bool order_sort(struct order *order, const struct catalog *catalog, enum order_key key, struct error *err);

/* The first entry with that key and one of `flags`, or NULL. */
struct entry *order_find(const struct order *order, const struct catalog *catalog, enum order_key key,
                         const char *text, size_t length, unsigned flags);

/* The part of the catalog's order by name whose names start with `prefix`. It owns no memory. */
struct order order_names_from(const struct catalog *catalog, const char *prefix, size_t length);
