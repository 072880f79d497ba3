/* One file of recipes/: the segments that a recipe or a preset lays out, and the map of them. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "views/documents.h"

/* What all the recipes of a mount share, their limits included. */
struct recipes {
    struct documents *documents;
    struct checkpoint *checkpoint;
    size_t files, text_bytes, kept_bytes, match_work;
    uint64_t digest;
};

enum segment_kind {
    SEGMENT_VALUES,
    SEGMENT_FILL,
    SEGMENT_ALIGN,
    SEGMENT_TENSOR,
    SEGMENT_CONCAT,
    SEGMENT_KINDS
};

/* The key that makes a segment of each kind. */
extern const char *const segment_keys[SEGMENT_KINDS];

struct layout;

/* Adds the file and its map to the tree. `name` is checked and copied. */
struct layout *layout_new(struct recipes *recipes, const char *name, struct error *err);
/* Due after the last segment. */
bool layout_finish(struct layout *layout, struct error *err);

/* Counts memory that the mount will keep against the limit. */
bool recipes_keep(struct recipes *recipes, size_t bytes, struct error *err);

/* `bytes` are copied: all the elements of values, or one block of a fill. */
bool layout_add_literal(struct layout *layout, enum segment_kind kind, enum dtype dtype, const void *bytes,
                        uint64_t count, struct error *err);
bool layout_add_padding(struct layout *layout, uint64_t alignment, struct error *err);
bool layout_add_tensor(struct layout *layout, const char *name, const struct tensor *tensor, enum dtype dtype,
                       struct error *err);
bool layout_add_concat(struct layout *layout, const struct origin *parts, const struct tensor *tensor,
                       enum dtype dtype, struct error *err);
