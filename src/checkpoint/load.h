#pragma once

#include "checkpoint/checkpoint.h"

/* Fills the catalog, the components and `metadata` from the file or folder at `checkpoint->path`. */
bool load_path(struct checkpoint *checkpoint, json_t *metadata, struct error *err);
