#include "schemes/config.h"

#include <strings.h>

/* Leaves `out` NULL for a file that is absent or damaged. */
static bool read_file(struct quant_config *config, const struct side_files *files, const char *name,
                      json_t **out, struct error *err)
{
    struct source *source = NULL;
    *out = NULL;
    if (files->open(files->context, name, &source, err) && (!source || (*out = source_json(source, 0, err))))
        return true;
    if (err->kind == ERR_NOMEM)
        return false;
    config->damage = *err;
    config->damage_hides_scheme |=
        strstr(name, "quant") ||
        (source && source->map.size && memmem(source->map.data, min_u64(source->map.size, MIB), "quant", 5));
    return true;
}

static json_t *find_settings(json_t *model)
{
    /* The second is from early compressed-tensors, and the third from MLX and ModelOpt. */
    static const char *const keys[] = {"quantization_config", "compression_config", "quantization"};
    json_t *const holders[] = {model, json_object_get(model, "text_config")};
    for (size_t i = 0; i < COUNT_OF(keys) * COUNT_OF(holders); i++) {
        json_t *settings = json_object_get(holders[i % COUNT_OF(holders)], keys[i / COUNT_OF(holders)]);
        if (json_object_size(settings))
            return settings;
    }
    return NULL;
}

/* Adds a file's settings to those that are known already. Its `own_method` is NULL for config.json. */
static bool merge_file(struct quant_config *config, const struct side_files *files, const char *name,
                       const char *own_method, struct error *err)
{
    json_t *file;
    if (config->method && own_method && !config_method_is(config, own_method))
        return true;
    if (!read_file(config, files, name, &file, err))
        return false;
    json_t *settings = find_settings(file);
    if (!settings && own_method && json_object_size(file))
        settings = file;
    bool ok = true;
    if (settings && config->settings)
        ok = json_object_update_missing(config->settings, settings) == 0 || fail_memory(err);
    else if (settings)
        config->settings = json_incref(settings);
    if (settings)
        config->method = config_text(config, "quant_method", own_method);
    json_decref(file);
    return ok;
}

/* Writers that predate quant_method are known by their other keys. */
static const char *infer_method(const struct quant_config *config)
{
    if (json_object_get(config->settings, "quant_algo"))
        return "modelopt";
    if (json_object_get(config->settings, "load_in_8bit") ||
        json_object_get(config->settings, "load_in_4bit"))
        return "bitsandbytes";
    return "unnamed";
}

static uint64_t count_of(const json_t *value)
{
    const double number = json_number_value(value);
    return number >= 1 && number <= (double)MAX_ELEMS ? (uint64_t)number : 0;
}

static bool text_is(const json_t *value, const char *text)
{
    return json_is_string(value) && strcasecmp(json_string_value(value), text) == 0;
}

static void add_layout(struct quant_config *config, struct layout layout)
{
    for (const struct layout *known = config->layouts; known < config->layouts + config->layout_count;
         known++)
        if (known->block_rows == layout.block_rows && known->block_columns == layout.block_columns &&
            known->bits == layout.bits && known->is_float == layout.is_float &&
            known->has_zeros == layout.has_zeros && known->has_index == layout.has_index)
            return;
    if (config->layout_count < MAX_LAYOUTS)
        config->layouts[config->layout_count++] = layout;
    else
        config->method = "compressed-tensors with too many kinds of group";
}

static void set_block(struct layout *layout, const json_t *block)
{
    layout->block_rows = count_of(json_array_get(block, 0));
    layout->block_columns = count_of(json_array_get(block, 1));
}

/* From the "weights" of one of compressed-tensors' config_groups, with that library's defaults. */
static struct layout layout_of_group(const json_t *weights)
{
    const json_t *strategy = json_object_get(weights, "strategy"),
                 *order = json_object_get(weights, "actorder"),
                 *group_size = json_object_get(weights, "group_size"),
                 *bits = json_object_get(weights, "num_bits");
    struct layout layout = {
        .bits = bits ? count_of(bits) : 8,
        .is_float = text_is(json_object_get(weights, "type"), "float"),
        .has_zeros = json_is_false(json_object_get(weights, "symmetric")),
        .has_index = json_is_true(order) || text_is(order, "group") || text_is(order, "dynamic"),
    };
    if (text_is(strategy, "block")) {
        set_block(&layout, json_object_get(weights, "block_structure"));
    } else if (text_is(strategy, "channel")) {
        layout.block_rows = 1;
    } else if (!text_is(strategy, "tensor") && json_is_number(group_size)) {
        layout.block_rows = 1;
        layout.block_columns = count_of(group_size);
    }
    return layout;
}

static void collect_layouts(struct quant_config *config)
{
    const json_t *block = json_object_get(config->settings, "weight_block_size");
    if (json_is_array(block)) {
        struct layout layout = {.bits = 8, .is_float = true};
        set_block(&layout, block);
        add_layout(config, layout);
    }
    if (!config_method_is(config, "compressed-tensors"))
        return;
    const char *name;
    json_t *group;
    json_object_foreach (json_object_get(config->settings, "config_groups"), name, group)
        if (json_is_object(json_object_get(group, "weights")))
            add_layout(config, layout_of_group(json_object_get(group, "weights")));
}

bool config_load(struct quant_config *config, const struct side_files *files, struct error *err)
{
    *config = (struct quant_config){0};
    if (!merge_file(config, files, "config.json", NULL, err) ||
        !merge_file(config, files, "quantize_config.json", "gptq", err) ||
        !merge_file(config, files, "hf_quant_config.json", "modelopt", err))
        return false;
    if (config->settings && !config->method)
        config->method = infer_method(config);
    collect_layouts(config);
    return true;
}

bool config_method_is(const struct quant_config *config, const char *method)
{
    return config->method && strcasecmp(config->method, method) == 0;
}

const char *config_text(const struct quant_config *config, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(config->settings, key));
    return text ? text : fallback;
}

uint64_t config_count(const struct quant_config *config, const char *key)
{
    return count_of(json_object_get(config->settings, key));
}
