/* One component's weights as a safetensors file. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "views/documents.h"

/* In place of a variant's dtype: every tensor as it is stored. */
#define AS_STORED DT_COUNT

/* What the variants of one component share. */
struct weights {
    const struct entry *entries;
    const uint32_t *members; /* indices of entries, by name */
    size_t count;
    size_t cut;                    /* bytes left off the start of each name */
    const struct tensor **swapped; /* by member, those whose axes loaders want swapped; NULL without any */
    bool any_decoded;
    const char *metadata; /* the header's __metadata__, as JSON */
    const char *warning;  /* logged when the file is read, or NULL */
};

/* Fails with ERR_ABSENT if a name cannot stand in a header. */
bool weights_gather(struct weights *out, struct checkpoint *checkpoint, const struct component *component,
                    const json_t *metadata, struct error *err);

/* Fails with ERR_ABSENT if the format cannot hold a tensor. */
struct segment_list *safetensors_file(struct arena *arena, const struct weights *weights, enum dtype variant,
                                      struct error *err);
