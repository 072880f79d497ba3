/* One object of a recipe, while it is read. */
#pragma once

#include "views/recipes/layout.h"

struct draft {
    struct recipes *recipes;
    struct layout *layout;
    json_t *object;
    const char *key; /* the member last looked at, where a mistake is therefore shown */
    struct error *err;
};

/* NULL if there is none. */
json_t *draft_member(struct draft *draft, const char *key);

/* `keys` ends with NULL. */
bool draft_allow_keys(struct draft *draft, const char *const *keys);

/* Leaves `out` as it is if the object has no "dtype". */
bool draft_dtype(struct draft *draft, enum dtype *out);

/* An integer from `least` to `most`, under the current key. */
bool draft_integer(const struct draft *draft, const json_t *value, int64_t least, uint64_t most,
                   uint64_t *out);
