/* The named tensors of a checkpoint, in the order it holds them. */
#pragma once

#include "tensor/tensor.h"

/* The largest published models have about 150,000 tensors, with names under 200 bytes. */
enum { MAX_TENSORS = 1 << 20, MAX_NAME_BYTES = 4096 };

enum entry_flags {
    IN_STORED = 1, /* shown in tensors/ */
    IN_VIEWS = 2,  /* shown in every other folder */
    NEVER_PACKED = 4,
    BESIDE_WEIGHT = 8, /* a part that the weight's values do not depend on, such as an input scale */
};

/* What a decoded weight or a fused layer is made from. */
struct origin {
    const char *scheme; /* NULL for a fused layer */
    size_t part_count;
    struct origin_part {
        const char *name;
        uint64_t rows; /* of a fused layer's part */
    } parts[];
};

struct entry {
    const char *name;   /* any bytes, then a NUL */
    const char *path;   /* set by catalog_assign_paths() */
    const char *source; /* the file that holds it; NULL with an origin */
    const struct origin *origin;
    const struct tensor *tensor;
    uint32_t name_length;
    uint32_t flags;
};

static inline bool is_decoded(const struct entry *entry)
{
    return entry->origin && entry->origin->scheme;
}

struct skipped {
    const char *name, *reason;
};

struct catalog {
    struct arena *arena;
    ARRAY_OF(struct entry) entries;
    ARRAY_OF(struct skipped) skipped;
    /* Indices of entries. Those added since the last sort are not found. */
    struct order {
        uint32_t *indices;
        size_t count;
    } by_name, by_path;
    size_t name_bytes;
};

/* Copies the name. A decoded weight is IN_VIEWS alone and its parts IN_STORED alone, so they may share a
 * name. */
bool catalog_add(struct catalog *catalog, struct entry entry, struct error *err);
/* Records a tensor that cannot be served. Copies both texts. */
bool catalog_skip(struct catalog *catalog, const char *name, const char *reason, struct error *err);
/* For `part_count` parts, which the caller fills. */
struct origin *origin_new(struct arena *arena, const char *scheme, size_t part_count, struct error *err);

/* Fails if a name stands twice. */
bool catalog_sort_names(struct catalog *catalog, struct error *err);
/* Once the entries are final. */
bool catalog_assign_paths(struct catalog *catalog, struct error *err);

/* The entry that has one of `flags`, or NULL. It moves when another is added. */
struct entry *catalog_find(const struct catalog *catalog, const char *name, size_t name_length,
                           unsigned flags);
const struct entry *catalog_find_path(const struct catalog *catalog, const char *path, size_t length,
                                      unsigned flags);

void catalog_free(struct catalog *catalog);
