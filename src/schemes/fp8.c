/* FP8 with a scale for the tensor, each row or each block.  w = code * scale
 * "scale_inv" multiplies too: it is the inverse of what the writer multiplied by. */
#include "schemes/grid.h"

/* ModelOpt names the scale of fused experts NAME_weight_scale. */
enum { CODES, SCALE_INV, SCALE, EXPERT_SCALE, ZERO_POINT };

static bool decode(struct weight *weight, struct error *err)
{
    const size_t part = weight->parts[SCALE_INV] ? SCALE_INV : weight->parts[SCALE] ? SCALE : EXPERT_SCALE;
    if (!weight->parts[part])
        return fail_not_this_scheme(err);
    if (part == SCALE_INV && weight->parts[SCALE])
        return fail(err, ERR_UNSUPPORTED, "it has both a scale and a scale_inv");
    const struct shape shape = tensor_shape(part_of(weight, CODES));
    struct scaling scaling = {part_of(weight, CODES), .zeros = part_of(weight, ZERO_POINT)};
    struct layout layout = {.bits = 8, .is_float = true};
    return fit_grid(weight, part, &shape, &layout, &scaling, err) &&
           (!(scaling.zeros || layout.has_zeros) ||
            (require_floats(weight, ZERO_POINT, err) &&
             require_elems(weight, ZERO_POINT, scaling.scales->elems, err))) &&
           (weight->tensor = tensor_scaled(weight->arena, &scaling, &shape, err));
}

static bool is_fp8(const struct tensor *tensor)
{
    return is_minifloat(tensor) && dtypes[tensor->dtype].block_elems == 1 && tensor->dtype != DT_F8_E8M0;
}

const struct scheme fp8_scheme = {
    "fp8",  {"fp8", "fbgemm_fp8", "mxfp8", "compressed-tensors", "modelopt"},
    "",     {"", "_scale_inv", "_scale", "_weight_scale", "_zero_point"},
    is_fp8, decode,
};
