#include "schemes/undecoded.h"

#include <stdio.h>

#include "base/text.h"
#include "schemes/weight.h"

bool may_be_codes(const struct tensor *tensor)
{
    const struct dtype_info *dtype = &dtypes[tensor->dtype];
    const bool integer = dtype->class == CLASS_SIGNED || dtype->class == CLASS_UNSIGNED;
    return tensor->rank >= 2 && (is_minifloat(tensor) || (integer && dtype->block_bytes <= 4));
}

/* The length of "q_proj." in "q_proj.scales", and in "q_proj.weight._scale". */
static size_t layer_length(const struct entry *entry)
{
    const char *inner = strstr(entry->name, ".weight.");
    size_t length = inner ? (size_t)(inner - entry->name) + 1 : entry->name_length;
    while (length && entry->name[length - 1] != '.' && entry->name[length - 1] != '/')
        length--;
    return length;
}

static bool add_layer(json_t *layers, const struct entry *entry, struct error *err)
{
    return json_object_setn_new_nocheck(layers, entry->name, layer_length(entry), json_true()) == 0 ||
           fail_memory(err);
}

bool note_taken_layer(struct model *model, const struct entry *codes, struct error *err)
{
    return add_layer(model->taken_layers, codes, err);
}

/* Writers have many names for a scale, and all that are known have the word in them. */
static bool note_scaled_layers(const struct model *model, json_t *scaled, struct error *err)
{
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        const struct entry *entry = &model->catalog->entries.items[i];
        if (is_free_entry(entry) && strstr(entry->name + layer_length(entry), "scale") &&
            !add_layer(scaled, entry, err))
            return false;
    }
    return true;
}

/* As bitsandbytes stores 4-bit codes. */
static bool is_column_of_bytes(const struct tensor *tensor)
{
    return tensor->dtype == DT_U8 && tensor->rank == 2 && tensor->dims[0] > 1 && tensor->dims[1] == 1;
}

/* Whether the entry shows that its layer is quantised. */
static bool betrays_layer(const struct model *model, const json_t *scaled, const struct entry *entry,
                          size_t layer)
{
    const struct quant_config *config = &model->config;
    const char *leaf = entry->name + layer;
    const bool declared = config->method || config->damage_hides_scheme, codes = may_be_codes(entry->tensor);
    const bool has_quantised = json_object_size(model->taken_layers);
    if (strcmp(leaf, "weight") == 0)
        return codes && (declared || has_quantised || config->damage.kind || model->lone_shard ||
                         is_column_of_bytes(entry->tensor) || json_object_getn(scaled, entry->name, layer));
    if (codes && (strcmp(leaf, "qweight") == 0 || strcmp(leaf, "weight_packed") == 0 ||
                  strcmp(leaf, "weight._data") == 0))
        return true;
    const bool stray_part = starts_with(leaf, "weight_scale") || starts_with(leaf, "weight.") ||
                            strcmp(leaf, "scales") == 0 || strcmp(leaf, "g_idx") == 0;
    if (!(declared || ((has_quantised || model->lone_shard) && is_minifloat(entry->tensor))) ||
        !(codes || stray_part) || ends_with(leaf, "bias"))
        return false;
    /* Beside a weight that needs no decoding, integers are a table or a mask. */
    const struct entry *weight = find_free_entry(model->catalog, entry->name, layer, "weight");
    return !weight || may_be_codes(weight->tensor);
}

static void explain(const struct model *model, struct error *reason)
{
    const struct quant_config *config = &model->config;
    if (config->damage.kind)
        set_error(reason, ERR_UNSUPPORTED, "it may be quantised, and the config cannot be read: %.700s",
                  config->damage.text);
    else if (config->method && !model->method_known)
        set_error(reason, ERR_UNSUPPORTED, "the quantisation method " QUOTED " is not supported",
                  config_text(config, "quant_algo", config->method));
    else
        set_error(
            reason, ERR_UNSUPPORTED,
            "its scales or other parts are missing, or in a layout that is not supported; if this is one "
            "shard, open the folder");
}

/* Notes the layers in the keys of `layers`. Fused experts are FP8 tensors with names of their own. */
static bool skip_weights(const struct model *model, const json_t *scaled, json_t *layers, struct error *err)
{
    struct error reason;
    explain(model, &reason);
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        const struct entry *entry = &model->catalog->entries.items[i];
        const size_t layer = layer_length(entry);
        if (!is_free_entry(entry) || !betrays_layer(model, scaled, entry, layer))
            continue;
        const bool own_name = is_minifloat(entry->tensor) && !strstr(entry->name + layer, "weight") &&
                              !strstr(entry->name + layer, "scale");
        if (!own_name && (json_object_getn(layers, entry->name, layer) ||
                          json_object_getn(model->taken_layers, entry->name, layer)))
            continue;
        char name[MAX_NAME_BYTES + MAX_SUFFIX_BYTES];
        snprintf(name, sizeof name, "%.*s%s", (int)layer, entry->name,
                 own_name ? entry->name + layer : "weight");
        if (!add_layer(layers, entry, err) || !catalog_skip(model->catalog, name, reason.text, err))
            return false;
    }
    return true;
}

bool skip_undecoded(const struct model *model, struct error *err)
{
    json_t *layers = json_object(), *scaled = json_object();
    const bool ok = ((layers && scaled) || fail_memory(err)) && note_scaled_layers(model, scaled, err) &&
                    skip_weights(model, scaled, layers, err);
    for (size_t i = model->first_entry; json_object_size(layers) && i < model->end_entry; i++) {
        struct entry *entry = &model->catalog->entries.items[i];
        if (is_free_entry(entry) && !ends_with(entry->name, "bias") &&
            json_object_getn(layers, entry->name, layer_length(entry)))
            entry->flags &= ~IN_VIEWS;
    }
    json_decref(scaled);
    json_decref(layers);
    return ok;
}
