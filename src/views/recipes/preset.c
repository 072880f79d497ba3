#include "views/recipes/preset.h"

#include "base/json.h"
#include "base/text.h"
#include "tensor/order.h"
#include "views/recipes/literal.h"
#include "views/recipes/match.h"

/* Room for any prefix and a preset's own part of a name. */
enum { NAME_SIZE = MAX_NAME_BYTES + 128 };

static const struct catalog *catalog_of(const struct preset *preset)
{
    return &preset->recipes->checkpoint->catalog;
}

bool run_preset(struct recipes *recipes, preset_fn *add, struct error *err)
{
    struct preset preset = {
        recipes, .used = allocate(recipes->checkpoint->catalog.entries.count, sizeof(bool), err), .err = err};
    const bool ok = preset.used && add(&preset);
    json_decref(preset.document);
    free(preset.used);
    return ok;
}

bool preset_find_prefix(struct preset *preset, const char *name, bool *found)
{
    const struct catalog *catalog = catalog_of(preset);
    const struct entry *first = NULL;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const struct entry *entry = &catalog->entries.items[i];
        if (!(entry->flags & IN_VIEWS) || !ends_with(entry->name, name))
            continue;
        if (first)
            return fail(preset->err, ERR_USAGE,
                        "both " QUOTED " and " QUOTED " could be the embeddings; choose with key=",
                        first->name, entry->name);
        first = entry;
    }
    *found = first;
    return !first || (preset->prefix = arena_copy(catalog->arena, first->name,
                                                  strlen(first->name) - strlen(name), preset->err));
}

const char *preset_head_prefix(const struct preset *preset, const char *body)
{
    const size_t cut = ends_with(preset->prefix, body) ? strlen(body) : 0;
    return arena_copy(catalog_of(preset)->arena, preset->prefix, strlen(preset->prefix) - cut, preset->err);
}

bool share_storage(const struct entry *a, const struct entry *b)
{
    const uint8_t *start = tensor_peek(a->tensor, 0, 0);
    return start && start == tensor_peek(b->tensor, 0, 0);
}

bool preset_read_config(struct preset *preset, const char *name)
{
    struct checkpoint *checkpoint = preset->recipes->checkpoint;
    struct source *source;
    if (!checkpoint_side_file(checkpoint, checkpoint->folder, name, &source, preset->err))
        return false;
    if (!source)
        return fail(preset->err, ERR_USAGE, "the model's sizes are unknown; put its %s beside the weights",
                    name);
    json_decref(preset->document);
    return (preset->config = preset->document = source_json(source, 0, preset->err));
}

bool preset_size(const struct preset *preset, const char *key, uint64_t fallback, uint64_t *out)
{
    const json_t *value = json_object_get(preset->config, key);
    *out = fallback;
    return ((!value || json_is_null(value) || whole_number(value, (int64_t *)out)) && *out > 0 &&
            *out <= INT32_MAX) ||
           fail(preset->err, ERR_USAGE, "the config needs \"%s\", a positive integer below 2^31", key);
}

/* A float that went through f32, or an integer for a float, is the same setting. */
static bool is_same(const json_t *a, const json_t *b)
{
    return json_is_number(a) && json_is_number(b) ? (float)json_number_value(a) == (float)json_number_value(b)
                                                  : json_equal(a, b);
}

bool preset_require(const struct preset *preset, const json_t *object, const char *key, const char *fallback,
                    const char *supported)
{
    json_t *value = json_incref(json_object_get(object, key)), *choices = json_loads(supported, 0, NULL);
    if (!value)
        value = json_loads(fallback, JSON_DECODE_ANY, NULL);
    bool ok = false;
    for (size_t i = 0; i < json_array_size(choices); i++)
        ok |= is_same(value, json_array_get(choices, i));
    char text[100] = {0};
    json_dumpb(value, text, sizeof text - 1, JSON_OUTPUT | JSON_REAL_PRECISION(7));
    if (!ok)
        set_error(preset->err, ERR_UNSUPPORTED, "the model has %s %s, and the program runs only %.*s", key,
                  text, (int)strlen(supported) - 2, supported + 1);
    ok = value && choices ? ok : fail_memory(preset->err);
    json_decref(value);
    json_decref(choices);
    return ok;
}

const struct entry *preset_find(const struct preset *preset, const char *prefix, const char *name)
{
    char whole[NAME_SIZE];
    return catalog_find(catalog_of(preset), whole, snprintf(whole, sizeof whole, "%s%s", prefix, name),
                        IN_VIEWS);
}

static bool require_shape(const struct entry *entry, const uint64_t *dims, size_t rank, struct error *err)
{
    const struct tensor *tensor = entry->tensor;
    if (!dtype_is_real(tensor->dtype) || !(entry->flags & IN_VIEWS))
        return fail(err, ERR_UNSUPPORTED, "tensor " QUOTED " holds %s codes, not weights", entry->name,
                    dtypes[tensor->dtype].name);
    return (tensor->rank == rank && memcmp(tensor->dims, dims, rank * sizeof *dims) == 0) ||
           fail(err, ERR_UNSUPPORTED, "tensor " QUOTED " is %.100s, and the program reads %.100s",
                entry->name, shape_to_text(tensor->dims, tensor->rank).text, shape_to_text(dims, rank).text);
}

const struct entry *preset_weight(struct preset *preset, const char *prefix, const char *name, uint64_t rows,
                                  uint64_t columns)
{
    char whole[NAME_SIZE];
    struct matches matches = {0};
    const size_t length = snprintf(whole, sizeof whole, "%s%s", prefix, name);
    const struct entry *entry =
        match_tensors(preset->recipes, whole, length, &matches, preset->err) ? matches.list.items[0] : NULL;
    free(matches.list.items);
    if (!entry || !require_shape(entry, (uint64_t[]){rows, columns}, columns ? 2 : 1, preset->err))
        return NULL;
    preset->used[entry - catalog_of(preset)->entries.items] = true;
    return entry;
}

const struct entry *preset_layer_weight(struct preset *preset, const char *layers, size_t layer,
                                        const char *name, uint64_t rows, uint64_t columns)
{
    char inner[NAME_SIZE - MAX_NAME_BYTES];
    snprintf(inner, sizeof inner, "%s.%zu.%s", layers, layer, name);
    return preset_weight(preset, preset->prefix, inner, rows, columns);
}

bool preset_add(const struct preset *preset, const struct entry *weight)
{
    return weight &&
           layout_add_tensor(preset->layout, weight->name, weight->tensor, preset->dtype, preset->err);
}

bool preset_add_zeros(const struct preset *preset, uint64_t count)
{
    return layout_add_literal(preset->layout, SEGMENT_FILL, preset->dtype, &(float){0}, count, preset->err);
}

static bool ends_with_any(const char *name, const char *const *ends)
{
    while (*ends && !ends_with(name, *ends))
        ends++;
    return *ends;
}

bool preset_refuse_unused(const struct preset *preset, const char *layers, const char *const *buffers)
{
    const struct catalog *catalog = catalog_of(preset);
    char start[NAME_SIZE];
    const struct order members =
        order_names_from(catalog, start, snprintf(start, sizeof start, "%s%s.", preset->prefix, layers));
    for (size_t i = 0; i < members.count; i++) {
        const struct entry *entry = &catalog->entries.items[members.indices[i]];
        /* The scales of quantised activations mean nothing once the weights are decoded. */
        if (!preset->used[members.indices[i]] && entry->flags & IN_VIEWS &&
            !ends_with_any(entry->name, buffers) && !ends_with(entry->name, "_scale"))
            return fail(preset->err, ERR_UNSUPPORTED,
                        "the program has no place for tensor " QUOTED ", and would run wrongly without it",
                        entry->name);
    }
    return true;
}
