/* From a path to the tensors that it holds. */
#pragma once

#include "formats/format.h"

struct checkpoint_options {
    const char *key;     /* only the tensors under this name, or NULL */
    const char *variant; /* of Hugging Face file names, or NULL */
};

/* One model's weights. A diffusers pipeline has several, and anything else one. */
struct component {
    const char *prefix;              /* of its tensors' names: "unet/", or "" */
    const char *folder;              /* where its config.json would be */
    struct source *file;             /* its weights, the first of them, or their index */
    size_t first_entry, entry_count; /* its tensors, stored and decoded */
};

struct checkpoint {
    struct arena arena;
    struct sources sources;
    struct checkpoint_options options;
    const char *path;
    const char *folder; /* that holds the components */
    const struct format *format;
    ARRAY_OF(struct component) components;
    struct catalog catalog, fused, transposed;
    const char
        *metadata; /* the text of metadata.json: a tokenizer's would take ten times as much as a tree */
};

/* Reads headers only. The error names the file at fault. */
struct checkpoint *checkpoint_open(const char *path, const struct checkpoint_options *options,
                                   struct error *err);
/* Logs what was skipped, or that there is nothing. Apart from opening, so that a later refusal stays one
 * line. */
void checkpoint_warn(const struct checkpoint *checkpoint);
/* No tile of the cache may be in use. Takes NULL. */
void checkpoint_close(struct checkpoint *checkpoint);

/* A file beside the weights, which becomes one of the sources. Gives NULL if there is none. */
bool checkpoint_side_file(struct checkpoint *checkpoint, const char *folder, const char *name,
                          struct source **out, struct error *err);
