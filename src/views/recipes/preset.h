/* Recipes that are built from a model's config. The programs check nothing, so a preset checks everything. */
#pragma once

#include "views/recipes/layout.h"

struct preset {
    struct recipes *recipes;
    struct layout *layout;
    enum dtype dtype; /* of the weights in that layout */
    json_t *document; /* owns the config */
    json_t *config;
    const char *prefix; /* of the weights' names */
    bool *used;         /* by entry */
    struct error *err;
};

typedef bool preset_fn(struct preset *);
preset_fn add_llama2c, add_llmc;

bool run_preset(struct recipes *recipes, preset_fn *add, struct error *err);

/* Sets `prefix` to what stands before `name` in a tensor's name. `found` says whether any has it. */
bool preset_find_prefix(struct preset *preset, const char *name, bool *found);
/* Hugging Face's head lies beside the `body` of the model ("model."), not in it. */
const char *preset_head_prefix(const struct preset *preset, const char *body);
bool share_storage(const struct entry *a, const struct entry *b);
/* Sets `config` to a JSON file beside the weights. */
bool preset_read_config(struct preset *preset, const char *name);

/* A positive int32. One that is missing or null is `fallback`, unless that is zero. */
bool preset_size(const struct preset *preset, const char *key, uint64_t fallback, uint64_t *out);
/* Fails unless an object's member, or else `fallback`, is one of `supported`. These are JSON texts, the last
 * a list. */
bool preset_require(const struct preset *preset, const json_t *object, const char *key, const char *fallback,
                    const char *supported);

/* NULL, with no error, if there is none. */
const struct entry *preset_find(const struct preset *preset, const char *prefix, const char *name);
/* A weight of `rows` by `columns`, or a vector if `columns` is zero. Its name is `prefix` and `name`. */
const struct entry *preset_weight(struct preset *preset, const char *prefix, const char *name, uint64_t rows,
                                  uint64_t columns);
/* The same for "`layers`.`layer`.`name`" under the preset's prefix. */
const struct entry *preset_layer_weight(struct preset *preset, const char *layers, size_t layer,
                                        const char *name, uint64_t rows, uint64_t columns);
/* Takes NULL for a weight that was not found. */
bool preset_add(const struct preset *preset, const struct entry *weight);
bool preset_add_zeros(const struct preset *preset, uint64_t count);

/* Fails if the layers hold a tensor that was not laid out, unless its name ends as one of `buffers` does. */
bool preset_refuse_unused(const struct preset *preset, const char *layers, const char *const *buffers);
