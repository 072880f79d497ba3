/* What one folder holds, and which of its files are the model. */
#pragma once

#include "formats/format.h"

struct candidate {
    const char *name;
    const char *family;          /* the name without a shard's "-00001-of-00004" */
    unsigned long shard_count;   /* from that; zero without it */
    const struct format *format; /* NULL for an index, and for a damaged file that is named like weights */
    bool is_index, chosen;
    unsigned demerit; /* the lowest is the model */
};

struct folder {
    const char *path;
    ARRAY_OF(struct candidate) candidates; /* in natural order, as are the subfolders */
    ARRAY_OF(const char *) subfolders;
    bool has_model_index;
    bool has_weights; /* not just training leftovers */
    bool has_variant; /* the one asked for */
};

bool is_folder(const char *path);

/* Reads the start of each regular file. `variant` may be NULL. */
bool folder_list(struct folder *folder, struct arena *arena, const char *path, const char *variant,
                 struct error *err);

/* For a folder that has weights: marks the files to read, or fails listing the rivals. */
bool folder_choose(struct folder *folder, struct sources *sources, struct error *err);

void folder_free(struct folder *folder);
