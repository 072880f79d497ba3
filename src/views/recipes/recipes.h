/* recipes/: files in whatever raw layout a program wants. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "views/documents.h"

/* Each name is a preset's or a recipe's path. `digest` differs for any other recipes. */
bool add_recipes(struct documents *documents, struct checkpoint *checkpoint, const char *const *names,
                 size_t count, uint64_t *digest, struct error *err);
