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

/* bitsandbytes stores 4-bit codes as one column: of bytes, or for FSDP of floats, which only their other
 * parts or the config tell from a weight. */
static bool may_be_column_of_codes(const struct model *model, const struct tensor *tensor)
{
    return tensor->rank == 2 && tensor->dims[0] > 1 && tensor->dims[1] == 1 &&
           (tensor->dtype == DT_U8 || (model->config.files->lone_shard && !model->config.has_file));
}

static bool is_name_of_codes(const char *leaf)
{
    static const char *const names[] = {"qweight", "weight_packed", "weight._data",
                                        "W_q",     "q_weight",      "trellis"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(leaf, names[i]) == 0)
            return true;
    return false;
}

/* By its name, or because it is beside a weight that needs no decoding. */
static bool is_table_or_mask(const struct model *model, const struct entry *entry, size_t layer)
{
    static const char *const endings[] = {"bias", "_mask", "_ids", "_index"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(entry->name, endings[i]))
            return true;
    const struct entry *weight = find_free_entry(model->catalog, entry->name, layer, "weight");
    return weight && !may_be_codes(weight->tensor);
}

/* Whether the entry shows that its layer is quantised. */
static bool betrays_layer(const struct model *model, const json_t *scaled, const struct entry *entry,
                          size_t layer)
{
    const char *leaf = entry->name + layer;
    const bool declared = model->config.method || model->config.damage_hides_scheme;
    const bool codes = may_be_codes(entry->tensor);
    const bool suspect = json_object_size(model->taken_layers) || model->config.files->lone_shard;
    const bool has_scale = json_object_getn(scaled, entry->name, layer);
    if (strcmp(leaf, "weight") == 0)
        return may_be_column_of_codes(model, entry->tensor) ||
               (codes && (declared || suspect || model->config.damage.kind || has_scale));
    if (codes && (is_name_of_codes(leaf) || (has_scale && strcmp(leaf, "codes") == 0)))
        return true;
    const bool stray_part = starts_with(leaf, "weight_scale") || starts_with(leaf, "weight.") ||
                            (strcmp(leaf, "scales") == 0 && entry->tensor->rank >= 2) ||
                            strcmp(leaf, "g_idx") == 0;
    return (declared || (suspect && is_minifloat(entry->tensor))) && (codes || stray_part) &&
           !is_table_or_mask(model, entry, layer);
}

static void explain(const struct model *model, struct error *reason)
{
    const struct quant_config *config = &model->config;
    if (config->damage.kind)
        set_error(reason, ERR_UNSUPPORTED, "it may be quantised, and the config cannot be read: %.700s",
                  config->damage.text);
    else if (config->method == UNNAMED_METHOD)
        set_error(reason, ERR_UNSUPPORTED, "a config with no quant_method, such as MLX's, is not supported");
    else if (config->method && !model->method_known)
        set_error(reason, ERR_UNSUPPORTED, "the quantisation method " QUOTED " is not supported",
                  config_text(config, "quant_algo", config->method));
    else
        set_error(
            reason, ERR_UNSUPPORTED,
            "its scales or other parts are missing, or in a layout that is not supported; if this is one "
            "shard, open the folder");
}

static struct entry *find_own_scale(const struct model *model, const struct entry *codes)
{
    static const char *const suffixes[] = {"_scale", "_scale_inv", "_weight_scale"};
    struct entry *scale = NULL;
    for (size_t i = 0; !scale && i < COUNT_OF(suffixes); i++)
        scale = find_free_entry(model->catalog, codes->name, codes->name_length, suffixes[i]);
    return scale;
}

/* Fused experts are several weights in one layer, with names of their own. */
static bool skip_named_weights(const struct model *model, const json_t *scaled, const char *reason,
                               struct error *err)
{
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        struct entry *entry = &model->catalog->entries.items[i];
        const size_t layer = layer_length(entry);
        const char *leaf = entry->name + layer;
        if (!is_free_entry(entry) || !may_be_codes(entry->tensor) || starts_with(leaf, "weight") ||
            is_name_of_codes(leaf))
            continue;
        struct entry *scale = find_own_scale(model, entry);
        const bool lacks_blocks = config_method_is(&model->config, "mxfp4") && ends_with(leaf, "_scales");
        const bool lacks_scale = is_minifloat(entry->tensor) && !strstr(leaf, "scale") &&
                                 betrays_layer(model, scaled, entry, layer);
        if (!scale && !lacks_blocks && !lacks_scale)
            continue;
        entry->flags &= ~IN_VIEWS;
        if (scale)
            scale->flags &= ~IN_VIEWS;
        char name[MAX_NAME_BYTES + MAX_SUFFIX_BYTES];
        snprintf(name, sizeof name, "%.*s%s",
                 (int)(entry->name_length - (lacks_blocks ? strlen("_scales") : 0)), entry->name,
                 lacks_blocks ? ".weight" : "");
        if (!catalog_skip(model->catalog, name, reason, err))
            return false;
    }
    return true;
}

/* Notes the layers in the keys of `layers`. */
static bool skip_layers(const struct model *model, const json_t *scaled, const char *reason, json_t *layers,
                        struct error *err)
{
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        const struct entry *entry = &model->catalog->entries.items[i];
        const size_t layer = layer_length(entry);
        if (!is_free_entry(entry) || !betrays_layer(model, scaled, entry, layer) ||
            json_object_getn(layers, entry->name, layer) ||
            json_object_getn(model->taken_layers, entry->name, layer))
            continue;
        char name[MAX_NAME_BYTES + MAX_SUFFIX_BYTES];
        snprintf(name, sizeof name, "%.*sweight", (int)layer, entry->name);
        if (!add_layer(layers, entry, err) || !catalog_skip(model->catalog, name, reason, err))
            return false;
    }
    return true;
}

bool skip_undecoded(const struct model *model, struct error *err)
{
    struct error reason;
    explain(model, &reason);
    json_t *layers = json_object(), *scaled = json_object();
    const bool ok = ((layers && scaled) || fail_memory(err)) && note_scaled_layers(model, scaled, err) &&
                    skip_named_weights(model, scaled, reason.text, err) &&
                    skip_layers(model, scaled, reason.text, layers, err);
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
