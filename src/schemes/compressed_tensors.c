/* The integer formats of compressed-tensors.  w = (code - zero) * scale
 *
 * int-quantized has i8 codes and zeros. pack-quantized adds 2^(bits - 1) to both, and packs them into i32:
 *
 *     weight_packed      [out, in * bits / 32]       each row is a stream of bits
 *     weight_zero_point  [out * bits / 32, groups]   each column is one
 *     weight_shape       the values out and in */
#include "schemes/grid.h"

enum { CODES, SCALE, ZERO_POINT, G_IDX, SHAPE };

/* Without the config, absent zeros could be a symmetric weight's or in another shard. */
static bool require_known_format(const struct weight *weight, struct error *err)
{
    static const char *const formats[] = {"pack-quantized",
                                          "int-quantized",
                                          "naive-quantized",
                                          "float-quantized",
                                          "mixed-precision",
                                          "dense",
                                          NULL};
    return require_floats(weight, SCALE, err) && require_config(weight, "its zero points and groups", err) &&
           require_setting(weight, "format", formats, err) &&
           (weight->config->layout_count ||
            fail(err, ERR_UNSUPPORTED, "the config has no group for weights"));
}

static bool read_packed_zeros(const struct weight *weight, uint8_t bits, struct scaling *scaling,
                              struct error *err)
{
    const struct shape grid = tensor_shape(scaling->scales);
    if (grid.rank < 2)
        return fail_shape(weight, SCALE, "two axes", err);
    struct shape words = grid;
    words.dims[grid.rank - 2] = div_up(grid.dims[grid.rank - 2] * bits, 32);
    const struct packing packing = {part_of(weight, ZERO_POINT), .fields.bits = bits, .down_columns = true};
    return require_shape(weight, ZERO_POINT, &words, err) &&
           (scaling->zeros = tensor_unpacked(weight->arena, &packing, &grid, err));
}

static bool read_plain_zeros(const struct weight *weight, struct scaling *scaling, struct error *err)
{
    scaling->zeros = part_of(weight, ZERO_POINT);
    return require_dtype(weight, ZERO_POINT, DT_I8, err) &&
           require_elems(weight, ZERO_POINT, scaling->scales->elems, err);
}

/* `packing` is NULL for i8 codes. */
static bool decode_codes(struct weight *weight, const struct shape *shape, struct packing *packing,
                         struct error *err)
{
    struct layout layout = {.bits = packing ? packing->fields.bits : 0};
    struct scaling scaling = {.codes = part_of(weight, CODES)};
    if (!fit_grid(weight, SCALE, shape, &layout, &scaling, err) ||
        ((layout.has_index || weight->parts[G_IDX]) && !use_index(weight, G_IDX, &scaling.columns, err)))
        return false;
    const struct tensor *zeros = part_of(weight, ZERO_POINT);
    const bool packed_zeros = packing && zeros && zeros->dtype == DT_I32;
    if (packed_zeros ? !read_packed_zeros(weight, layout.bits, &scaling, err)
                     : (zeros || layout.has_zeros) && !read_plain_zeros(weight, &scaling, err))
        return false;
    if (packing) {
        /* Packed zeros have the offset too, and it cancels. */
        packing->fields.offset = packed_zeros ? 0 : 1 << (layout.bits - 1);
        scaling.codes = tensor_unpacked(weight->arena, packing, shape, err);
    }
    return (weight->tensor = tensor_scaled(weight->arena, &scaling, shape, err));
}

static bool decode_int8(struct weight *weight, struct error *err)
{
    const struct shape shape = tensor_shape(part_of(weight, CODES));
    return (weight->parts[SCALE] || fail_not_this_scheme(err)) && require_known_format(weight, err) &&
           decode_codes(weight, &shape, NULL, err);
}

/* Only the last axis is news: a row's last word may be part padding. */
static bool read_shape(const struct weight *weight, struct shape *shape, struct error *err)
{
    const struct tensor *stored = part_of(weight, SHAPE);
    double dims[MAX_RANK];
    *shape = tensor_shape(part_of(weight, CODES));
    if (!(stored && stored->dtype == DT_I32) && !require_dtype(weight, SHAPE, DT_I64, err))
        return false;
    if (!require_elems(weight, SHAPE, shape->rank, err) ||
        !tensor_read(stored, DT_F64, 0, shape->rank * sizeof *dims, (uint8_t *)dims, err))
        return false;
    const size_t last = shape->rank - 1;
    bool agrees = dims[last] >= 1 && dims[last] <= 32.0 * (double)shape->dims[last];
    for (size_t axis = 0; axis < last; axis++)
        agrees &= dims[axis] == (double)shape->dims[axis];
    if (!agrees)
        return fail_shape(weight, CODES, "the size that its weight_shape gives", err);
    shape->dims[last] = (uint64_t)dims[last];
    return true;
}

static bool read_bits(const struct weight *weight, uint64_t columns, uint8_t *bits, struct error *err)
{
    const struct quant_config *config = weight->config;
    for (const struct layout *layout = config->layouts; layout < config->layouts + config->layout_count;
         layout++) {
        if (layout->is_float || layout->bits > 8 ||
            div_up(columns * layout->bits, 32) != tensor_row_length(part_of(weight, CODES)))
            continue;
        if (*bits && *bits != layout->bits)
            return fail(err, ERR_UNSUPPORTED, "its shape fits several of the config's num_bits");
        *bits = layout->bits;
    }
    return *bits || fail_shape(weight, CODES, "the size that its weight_shape and num_bits give", err);
}

static bool decode_packed(struct weight *weight, struct error *err)
{
    struct shape shape;
    struct packing packing = {.words = part_of(weight, CODES)};
    return require_known_format(weight, err) && read_shape(weight, &shape, err) &&
           read_bits(weight, shape.dims[shape.rank - 1], &packing.fields.bits, err) &&
           decode_codes(weight, &shape, &packing, err);
}

const struct scheme ct_int8_scheme = {
    "int-quantized", {"compressed-tensors"},
    "weight",        {"weight", "weight_scale", "weight_zero_point", "weight_g_idx"},
    is_i8_matrix,    decode_int8,
};

const struct scheme ct_packed_scheme = {
    "pack-quantized", {"compressed-tensors"},
    "weight",         {"weight_packed", "weight_scale", "weight_zero_point", "weight_g_idx", "weight_shape"},
    is_i32_matrix,    decode_packed,
};
