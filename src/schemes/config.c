#include "schemes/config.h"

#include <strings.h>

const char UNNAMED_METHOD[] = "unnamed";

/* Leaves `out` NULL for a file that is absent or damaged. */
static bool read_file(struct quant_config *config, const char *name, json_t **out, struct error *err)
{
    const struct side_files *files = config->files;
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
    json_t *const holders[] = {
        model, json_object_get(model, "text_config"), json_object_get(model, "llm_config"),
        json_object_get(model, "language_config"), json_object_get(model, "thinker_config")};
    for (size_t i = 0; i < COUNT_OF(keys) * COUNT_OF(holders); i++) {
        json_t *settings = json_object_get(holders[i % COUNT_OF(holders)], keys[i / COUNT_OF(holders)]);
        if (json_object_size(settings))
            return settings;
    }
    return NULL;
}

/* Adds a file's settings to those that are known already. Its `own_method` is NULL for config.json. */
static bool merge_file(struct quant_config *config, const char *name, const char *own_method,
                       struct error *err)
{
    json_t *file;
    if (config->method && own_method && !config_method_is(config, own_method))
        return true;
    if (!read_file(config, name, &file, err))
        return false;
    config->has_file |= file != NULL;
    json_t *settings = find_settings(file);
    if (!settings && own_method && json_object_size(file))
        settings = file;
    /* Shapes show every other disagreement between two files. */
    const char *format = json_string_value(json_object_get(settings, "checkpoint_format"));
    if (format && strcasecmp(format, config_text(config, "checkpoint_format", format)) != 0)
        set_error(&config->damage, ERR_CORRUPT, "config.json and %s disagree on checkpoint_format", name);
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
    return UNNAMED_METHOD;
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

/* A setting of another type would pass for its default, so it counts as damage. */
static bool check_types(struct quant_config *config, const json_t *settings)
{
    static const struct {
        const char *key;
        bool is_flag, may_be_null;
    } typed[] = {{"bits", false, true},
                 {"num_bits", false, false},
                 {"group_size", false, true},
                 {"symmetric", true, false},
                 {"desc_act", true, true}};
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        const json_t *value = json_object_get(settings, typed[i].key);
        if (value && !(typed[i].may_be_null && json_is_null(value)) &&
            !(typed[i].is_flag ? json_is_boolean(value) : json_is_number(value)))
            return fail(&config->damage, ERR_CORRUPT, "its %s must be %s, without quotes", typed[i].key,
                        typed[i].is_flag ? "true or false" : "a number");
    }
    return true;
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

/* [128, 128], or "128x128" from early compressed-tensors. */
static void set_block(struct layout *layout, const json_t *block)
{
    if (json_is_string(block)) {
        char *end;
        layout->block_rows = strtoull(json_string_value(block), &end, 10);
        layout->block_columns = *end == 'x' ? strtoull(end + 1, NULL, 10) : 0;
        return;
    }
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
        if (json_is_object(json_object_get(group, "weights")) &&
            check_types(config, json_object_get(group, "weights")))
            add_layout(config, layout_of_group(json_object_get(group, "weights")));
}

static const char *gptqmodel_version_in(const json_t *quantizer)
{
    static const char prefix[] = "gptqmodel:";
    const char *text = json_string_value(quantizer);
    return text && strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* The config names one quantizer, or a list of them. */
static const char *find_gptqmodel_version(const struct quant_config *config)
{
    const json_t *quantizers = json_object_get(json_object_get(config->settings, "meta"), "quantizer");
    const char *version = gptqmodel_version_in(quantizers);
    for (size_t i = 0; !version && i < json_array_size(quantizers); i++)
        version = gptqmodel_version_in(json_array_get(quantizers, i));
    return version;
}

/* compressed-tensors' transforms are folded into the weights only at locations named "weight_...". */
static bool rotates_activations(const struct quant_config *config)
{
    const char *name;
    json_t *group, *use;
    size_t i;
    json_object_foreach (
        json_object_get(json_object_get(config->settings, "transform_config"), "config_groups"), name, group)
        json_array_foreach (json_object_get(group, "apply"), i, use)
            if (!text_is(json_object_get(use, "location"), "weight_input") &&
                !text_is(json_object_get(use, "location"), "weight_output"))
                return true;
    return config_method_is(config, "gptq") &&
           json_string_length(json_object_get(config->settings, "rotation"));
}

bool config_load(struct quant_config *config, const struct side_files *files, struct error *err)
{
    *config = (struct quant_config){.files = files};
    if (!merge_file(config, "config.json", NULL, err) ||
        !merge_file(config, "quantize_config.json", "gptq", err) ||
        !merge_file(config, "hf_quant_config.json", "modelopt", err))
        return false;
    if (config->settings && !config->method)
        config->method = infer_method(config);
    if (check_types(config, config->settings))
        collect_layouts(config);
    config->gptqmodel_version = find_gptqmodel_version(config);
    config->rotates_activations = rotates_activations(config);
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
