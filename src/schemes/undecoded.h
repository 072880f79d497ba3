/* Keeps codes that no scheme decoded from passing for weights. */
#pragma once

#include "schemes/config.h"

/* One model's entries, and what is known of its quantisation. */
struct model {
    struct catalog *catalog;
    size_t first_entry, end_entry;
    struct quant_config config;
    bool method_known;    /* some scheme answers to the config's quant_method */
    json_t *taken_layers; /* its keys are the layers in which a scheme recognised a weight */
};

/* Whether the dtype and the shape are such as codes have. */
bool may_be_codes(const struct tensor *tensor);

bool note_taken_layer(struct model *model, const struct entry *codes, struct error *err);

/* Where something points to a scheme, leaves such layers' tensors in tensors/ alone and skips their weights.
 */
bool skip_undecoded(const struct model *model, struct error *err);
