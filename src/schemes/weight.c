#include "schemes/weight.h"

#include <stdio.h>
#include <strings.h>

bool is_free_entry(const struct entry *entry)
{
    return !entry->origin && entry->flags & IN_STORED && entry->flags & IN_VIEWS;
}

struct entry *find_free_entry(const struct catalog *catalog, const char *name, size_t stem_length,
                              const char *suffix)
{
    char full[MAX_NAME_BYTES + MAX_SUFFIX_BYTES];
    const char *end = stpcpy(mempcpy(full, name, stem_length), suffix);
    struct entry *entry = catalog_find(catalog, full, end - full, IN_STORED);
    return entry && is_free_entry(entry) ? entry : NULL;
}

bool is_wide_float(const struct tensor *tensor)
{
    return tensor->dtype == DT_F64 || tensor->dtype == DT_F32 || tensor->dtype == DT_F16 ||
           tensor->dtype == DT_BF16;
}

bool is_minifloat(const struct tensor *tensor)
{
    return dtypes[tensor->dtype].class == CLASS_FLOAT && !is_wide_float(tensor);
}

bool is_i8_matrix(const struct tensor *tensor)
{
    return tensor->dtype == DT_I8 && tensor->rank >= 2;
}

bool is_u8_matrix(const struct tensor *tensor)
{
    return tensor->dtype == DT_U8 && tensor->rank >= 2;
}

bool is_i32_matrix(const struct tensor *tensor)
{
    return tensor->dtype == DT_I32 && tensor->rank >= 2;
}

bool require_config(const struct weight *weight, const char *needed, struct error *err)
{
    const struct quant_config *config = weight->config;
    if (config->damage.kind)
        return fail(err, ERR_UNSUPPORTED, "only the config gives %s, and it cannot be read: %.700s", needed,
                    config->damage.text);
    return config->method ||
           fail(err, ERR_UNSUPPORTED, "only the config gives %s; %s", needed,
                config->has_file ? "the config.json beside the weights has no quantization_config"
                                 : "put the model's config.json beside the weights");
}

/* ComfyUI's files have the names of ModelOpt's, but block scales in cuBLAS's order, padded to whole tiles. */
bool require_scales_in_rows(const struct weight *weight, size_t part, struct error *err)
{
    enum { TILE_ROWS = 128, TILE_COLUMNS = 4 };
    const struct tensor *scales = part_of(weight, part), *codes = part_of(weight, 0);
    if (scales->rank != 2 || codes->rank != 2 || scales->dims[0] < codes->dims[0] ||
        scales->dims[0] % TILE_ROWS || scales->dims[1] % TILE_COLUMNS)
        return true;
    if (weight->config->files->for_comfyui)
        return fail(err, ERR_UNSUPPORTED,
                    "a file for ComfyUI may have its scales in tiles, which is not supported");
    return require_config(weight, "the order of its scales, which ComfyUI's files have in tiles", err);
}

bool require_setting(const struct weight *weight, const char *key, const char *const *known,
                     struct error *err)
{
    const char *value = config_text(weight->config, key, *known);
    for (; *known; known++)
        if (strcasecmp(value, *known) == 0)
            return true;
    return fail(err, ERR_UNSUPPORTED, "the config's %s " QUOTED " is not supported", key, value);
}

bool require_part(const struct weight *weight, size_t part, struct error *err)
{
    return weight->parts[part] ||
           fail(err, ERR_UNSUPPORTED, "its part '%.*s%s' is missing; if this is one shard, open the folder",
                (int)min_u64(weight->stem_length, 200), weight->parts[0]->name,
                weight->scheme->part_suffixes[part]);
}

static bool fail_dtype(const struct weight *weight, size_t part, const char *wanted, struct error *err)
{
    return fail(err, ERR_UNSUPPORTED, "its part " QUOTED " is %s, where %s has %s", weight->parts[part]->name,
                dtypes[part_of(weight, part)->dtype].name, weight->scheme_name, wanted);
}

bool require_dtype(const struct weight *weight, size_t part, enum dtype dtype, struct error *err)
{
    return require_part(weight, part, err) &&
           (part_of(weight, part)->dtype == dtype || fail_dtype(weight, part, dtypes[dtype].name, err));
}

bool require_floats(const struct weight *weight, size_t part, struct error *err)
{
    return require_part(weight, part, err) && (dtypes[part_of(weight, part)->dtype].class == CLASS_FLOAT ||
                                               fail_dtype(weight, part, "floats", err));
}

bool fail_shape(const struct weight *weight, size_t part, const char *wanted, struct error *err)
{
    const struct tensor *tensor = part_of(weight, part), *codes = part_of(weight, 0);
    const struct shape_text shape = shape_to_text(tensor->dims, tensor->rank);
    if (part == 0)
        return fail(err, ERR_CORRUPT, "tensor " QUOTED " has the shape %.100s, where %s needs %.100s",
                    weight->parts[0]->name, shape.text, weight->scheme_name, wanted);
    return fail(err, ERR_CORRUPT,
                "tensor " QUOTED " has the shape %.100s, where " QUOTED " of shape %.100s needs %.100s",
                weight->parts[part]->name, shape.text, weight->parts[0]->name,
                shape_to_text(codes->dims, codes->rank).text, wanted);
}

bool require_shape(const struct weight *weight, size_t part, const struct shape *shape, struct error *err)
{
    const struct tensor *tensor = part_of(weight, part);
    return (tensor->rank == shape->rank &&
            memcmp(tensor->dims, shape->dims, shape->rank * sizeof *shape->dims) == 0) ||
           fail_shape(weight, part, shape_to_text(shape->dims, shape->rank).text, err);
}

bool require_elems(const struct weight *weight, size_t part, uint64_t elems, struct error *err)
{
    if (part_of(weight, part)->elems == elems)
        return true;
    char wanted[40];
    snprintf(wanted, sizeof wanted, "%zu element%s", elems, elems == 1 ? "" : "s");
    return fail_shape(weight, part, wanted, err);
}

bool use_index(const struct weight *weight, size_t part, struct grid_axis *axis, struct error *err)
{
    axis->index = part_of(weight, part);
    return require_dtype(weight, part, DT_I32, err) && require_elems(weight, part, axis->length, err);
}
