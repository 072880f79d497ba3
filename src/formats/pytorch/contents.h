/* What one torch.save() wrote, in whichever container: an object and the storages that it refers to. */
#pragma once

#include "formats/format.h"
#include "formats/pytorch/pickle.h"

struct contents {
    struct scan *scan;
    struct pickles pickles;
    struct value *root;
    /* The storage of that key, which is a string, as a flat tensor. */
    const struct tensor *(*open_storage)(struct contents *, const struct value *key, enum dtype,
                                         struct error *);
    /* Of a TorchScript archive: for each module class, an object whose keys are its parameters and buffers.
     */
    json_t *script_classes;
};

/* Of the whole elements that a storage's bytes hold. */
static inline struct shape flat_shape(enum dtype dtype, uint64_t bytes)
{
    return (struct shape){1, {bytes / dtypes[dtype].block_bytes * dtypes[dtype].block_elems}};
}

struct rebuilt;

/* Adds a tensor, with its dequantized values if it has them, or skips it. */
bool add_rebuilt(struct scan *scan, const char *name, size_t length, const struct rebuilt *rebuilt,
                 struct error *err);

/* Adds the tensors to the catalog and all else to the metadata, under `name` unless that is NULL. */
bool contents_publish(struct contents *contents, const struct value *name, struct error *err);
