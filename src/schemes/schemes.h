/* Finds the weights that are stored as several tensors, and offers each in place of its parts. */
#pragma once

#include "source/source.h"
#include "tensor/catalog.h"

/* Opens a file beside one model's weights. Gives NULL if there is none. */
struct side_files {
    bool (*open)(const void *context, const char *name, struct source **out, struct error *err);
    const void *context;
    bool lone_shard;  /* the weights are one file of several, so any part may be elsewhere */
    bool for_comfyui; /* the weights' own metadata describes the scheme, as in ComfyUI's files */
};

/* For one model's entries, whose names are sorted. Appends the weights that it decodes, and skips the others.
 */
bool schemes_decode(struct catalog *catalog, size_t first_entry, size_t entry_count,
                    const struct side_files *files, struct error *err);

/* Moves each weight that was appended after `stored_count` entries to just after its codes, and sorts the
 * names again. */
bool schemes_place(struct catalog *catalog, size_t stored_count, struct error *err);
