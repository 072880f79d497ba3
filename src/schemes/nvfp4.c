/* NVFP4: each 16 E2M1 codes share an E4M3 scale, and the tensor has one more.
 *
 *     compressed-tensors   w = code * (weight_scale / weight_global_scale)
 *     ModelOpt             w = code * (weight_scale * weight_scale_2) */
#include <assert.h>

#include "schemes/fp4.h"

enum { CODES, SCALE, GLOBAL_SCALE, BLOCK = 16 };

static bool decode(struct weight *weight, struct error *err)
{
    const struct tensor *codes = part_of(weight, CODES), *scales = part_of(weight, SCALE);
    if (!(scales && scales->dtype == DT_F8_E4M3) && !weight->parts[GLOBAL_SCALE])
        return fail_not_this_scheme(err);
    if (!require_dtype(weight, SCALE, DT_F8_E4M3, err) || !require_floats(weight, GLOBAL_SCALE, err) ||
        (weight->scheme == &modelopt_nvfp4_scheme && !require_scales_in_rows(weight, SCALE, err)))
        return false;
    assert(scales);
    const struct tensor *global = weight->parts[GLOBAL_SCALE]->tensor;
    /* A stack of experts may have a global scale for each. */
    const uint64_t parts = codes->rank > 2 && global->elems > 1 ? codes->dims[0] : 1;
    const struct shape bytes = tensor_shape(codes), grid = tensor_shape(scales);
    const struct scaling scaling = {scales, global, .rows = blocks_of(parts, 1),
                                    .columns = blocks_of(max_u64(scales->elems / parts, 1), 0),
                                    .divides = weight->scheme == &ct_nvfp4_scheme};
    return require_elems(weight, GLOBAL_SCALE, parts, err) &&
           decode_fp4(weight, &bytes, tensor_scaled(weight->arena, &scaling, &grid, err), BLOCK, err);
}

const struct scheme ct_nvfp4_scheme = {
    "nvfp4",      {"compressed-tensors"},
    "weight",     {"weight_packed", "weight_scale", "weight_global_scale"},
    is_u8_matrix, decode,
};

const struct scheme modelopt_nvfp4_scheme = {
    "nvfp4", {"modelopt"}, "weight", {"weight", "weight_scale", "weight_scale_2"}, is_u8_matrix, decode,
};
