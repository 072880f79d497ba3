/* index.json for programs and index.txt for people. */
#pragma once

#include "tensor/catalog.h"
#include "views/documents.h"

bool add_index_json(struct documents *documents, const char *path, const struct catalog *catalog,
                    const char *format, struct error *err);
bool add_index_text(struct documents *documents, const char *path, const struct catalog *catalog,
                    struct error *err);

json_t *name_to_json(const struct entry *entry);
json_t *skipped_to_json(const struct skipped *skipped);
json_t *shape_to_json(const struct tensor *tensor);
