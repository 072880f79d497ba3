/* Does what torch's _rebuild functions would, without their being called. */
#pragma once

#include "formats/pytorch/contents.h"

bool is_tensor(const struct value *value);
/* The attributes of a tensor subclass that has no elements of its own, or NULL. */
struct value *wrapped_parts(const struct value *tensor);

struct rebuilt {
    const struct tensor *tensor; /* NULL if it cannot be served, for `reason` */
    char reason[160];
    const struct tensor *dequantized; /* if `tensor` is the codes of `scheme` */
    const char *scheme;
};

/* For a value of which is_tensor() holds. */
bool rebuild_tensor(struct contents *contents, const struct value *value, struct rebuilt *out,
                    struct error *err);

/* A tuple of counts. */
bool read_shape(const struct value *tuple, struct shape *shape, struct error *err);

/* A persistent id that names a storage. */
struct storage_id {
    const struct value *key;
    const struct element_type *type;
    uint64_t elems;
    uint64_t view_first, view_elems; /* the part that is meant: before torch 0.4, not always all */
};

bool read_storage_id(const struct value *id, struct storage_id *out, struct error *err);
uint64_t storage_bytes(const struct storage_id *storage);
/* False unless it is a storage class whose elements can be served. */
bool storage_dtype(const struct value *class, enum dtype *out);

/* Charges the budget for what a tensor keeps. */
bool spend_on_tensor(struct contents *contents, size_t rank, struct error *err);
