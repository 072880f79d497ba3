/* From a recipe's name or pattern to the tensors that it means. */
#pragma once

#include "views/recipes/layout.h"

struct matches {
    ARRAY_OF(const struct entry *) list;
};

/* Appends at least one entry, in natural order. A decoded weight hides its parts. Fails if a skipped tensor
 * matches, since the file would silently lack it. */
bool match_tensors(struct recipes *recipes, const char *pattern, size_t length, struct matches *out,
                   struct error *err);
