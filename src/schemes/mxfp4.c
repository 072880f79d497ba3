/* MXFP4: each 32 E2M1 codes share a byte of exponent.  w = code * 2^(byte - 127)
 * gpt-oss gives each block an axis of its own: blocks [experts, out, in / 32, 16]. */
#include "schemes/fp4.h"

enum { CODES, SCALES, BLOCK = 32 };

static bool decode_rows(struct weight *weight, const struct shape *bytes, struct error *err)
{
    const struct tensor *scales = part_of(weight, SCALES);
    return ((scales && scales->dtype == DT_F8_E8M0) || require_dtype(weight, SCALES, DT_U8, err)) &&
           decode_fp4(weight, bytes, tensor_e8m0(weight->arena, scales, err), BLOCK, err);
}

static bool decode_blocks(struct weight *weight, struct error *err)
{
    struct shape bytes = tensor_shape(part_of(weight, CODES));
    if (bytes.rank < 3 || bytes.dims[bytes.rank - 1] != BLOCK / 2)
        return weight->config->method && weight->parts[SCALES]
                   ? fail_shape(weight, CODES, "a last axis of 16", err)
                   : fail_not_this_scheme(err);
    bytes.dims[--bytes.rank - 1] *= BLOCK / 2;
    return decode_rows(weight, &bytes, err);
}

static bool decode_packed(struct weight *weight, struct error *err)
{
    const struct tensor *scales = part_of(weight, SCALES);
    const struct shape bytes = tensor_shape(part_of(weight, CODES));
    /* MXFP6 has these names too, in rows half as long again. */
    if (!scales || (scales->dtype != DT_U8 && scales->dtype != DT_F8_E8M0) ||
        scales->elems * (BLOCK * 6 / 8) == part_of(weight, CODES)->elems)
        return fail_not_this_scheme(err);
    return decode_rows(weight, &bytes, err);
}

const struct scheme gpt_oss_scheme = {
    "mxfp4", {"mxfp4"}, ".weight", {"_blocks", "_scales"}, is_u8_matrix, decode_blocks,
};

/* The files in original/, which have no quantization_config. */
const struct scheme gpt_oss_original_scheme = {
    "mxfp4", {"mxfp4"}, "", {".blocks", ".scales"}, is_u8_matrix, decode_blocks,
};

const struct scheme ct_mxfp4_scheme = {
    "mxfp4", {"compressed-tensors"}, "weight", {"weight_packed", "weight_scale"}, is_u8_matrix, decode_packed,
};
