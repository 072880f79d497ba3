/* Hugging Face's JSON file whose "weight_map" says which shard holds each tensor. */
#pragma once

#include "formats/format.h"

bool is_shard_index(const struct source *source);

/* Reads the shards that `scan->source` names, and returns their format. The error names the file at fault. */
const struct format *scan_shard_index(struct scan *scan, struct error *err);
