/* Finds the tensors in a pickle and names each by the keys that lead to it. */
#pragma once

#include "formats/pytorch/contents.h"

struct names {
    struct named {
        const char *name;
        const struct value *value; /* NULL if an earlier item has the same name and tensor */
        uint32_t length;
        bool is_part; /* of a tensor subclass, and so not a weight in itself */
    } * items;
    size_t count;
};

/* A shared tensor gets every name, but no name goes round a cycle. Of different tensors that come to one
 * name, the later ones get "~2", "~3"... after it. `prefix` may be NULL. The pickles own the result. */
bool find_tensors(struct contents *contents, const struct value *prefix, struct names *out,
                  struct error *err);
