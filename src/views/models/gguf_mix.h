/* The type that llama-quantize gives each tensor, without an importance matrix. */
#pragma once

#include "formats/gguf/header.h"
#include "tensor/catalog.h"

/* One of llama-quantize's names for a whole model. */
struct mix {
    const char *name;
    uint32_t file_type; /* the value of general.file_type */
    enum dtype base;
    enum { EVEN, SMALL, MEDIUM } boost; /* which layers get more bits than the base */
};

extern const struct mix mixes[];
extern const size_t mix_count;

enum role { ROLE_KEPT, ROLE_PLAIN, ROLE_OUTPUT, ROLE_VALUE, ROLE_KEY, ROLE_ATTENTION_OUT, ROLE_FFN_DOWN };

/* All that the rules need of one tensor, whatever the mix. */
struct weight {
    const struct entry *entry;
    int32_t layer;  /* from its name; -1 outside the layers */
    uint32_t place; /* of a value or down projection, among those of its role */
    enum role role;
};

struct mix_model {
    struct weight *weights; /* in llama-quantize's order: by layer, then by name */
    size_t count;
    size_t prefix_length; /* of each entry's name, before the name that the file has */
    uint64_t layers, experts, value_count;
    bool is_falcon, is_70b, lacks_layers;
    bool has_stray_down; /* a down projection that cannot be placed among the layers */
};

/* `model->weights` has its entries, which this sorts and describes. */
void mix_model_survey(struct mix_model *model, const struct gguf_header *header);

/* Why the mix cannot be made of this model, or NULL. */
const char *mix_obstacle(const struct mix *mix, const struct mix_model *model);

enum dtype mix_dtype(const struct mix *mix, const struct mix_model *model, const struct weight *weight);

/* Without the outer axes of one element, which ggml does not count. */
size_t ggml_rank(const struct tensor *tensor);
