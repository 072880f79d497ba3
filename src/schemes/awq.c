/* AWQ's GEMM layout stores the transpose of the weight.  w[o][i] = (code[i][o] - zero[g][o]) * scale[g][o]
 *
 *     qweight  i32 [in, out / 8]       a word's nibbles are outputs 0 2 4 6 1 3 5 7
 *     qzeros   i32 [groups, out / 8]   likewise
 *     scales       [groups, out] */
#include "schemes/weight.h"

enum { QWEIGHT, QZEROS, SCALES };

static bool require_gemm(const struct weight *weight, struct error *err)
{
    static const char *const gemm[] = {"gemm", NULL};
    const uint64_t bits = config_count(weight->config, "bits");
    return require_setting(weight, "version", gemm, err) && require_setting(weight, "format", gemm, err) &&
           (!bits || bits == 4 || fail(err, ERR_UNSUPPORTED, "AWQ of %zu bits is not supported", bits)) &&
           (part_of(weight, QWEIGHT)->rank == 2 ||
            fail(err, ERR_UNSUPPORTED, "AWQ of more than two axes is not supported"));
}

static bool decode(struct weight *weight, struct error *err)
{
    const struct tensor *qweight = part_of(weight, QWEIGHT), *scales = part_of(weight, SCALES);
    const uint64_t in = qweight->dims[0], out = qweight->dims[1] * 8;
    /* GPTQ has the same names, but its qweight is as wide as its scales. */
    if (!weight->config->method && !(scales && tensor_row_length(scales) == out))
        return fail_not_this_scheme(err);
    if (!require_gemm(weight, err) || !require_floats(weight, SCALES, err) ||
        !require_dtype(weight, QZEROS, DT_I32, err))
        return false;
    uint64_t group_size = config_count(weight->config, "group_size");
    if (!group_size && scales->rank && scales->elems) {
        group_size = in / scales->dims[0];
        if (in % scales->dims[0])
            return fail_shape(weight, SCALES, "equal groups of its rows", err);
    }
    struct scaling stored = {
        .scales = scales, .rows = blocks_of(in, group_size), .columns = blocks_of(out, 1)};
    const struct shape grid = {2, {stored.rows.groups, out}};
    if (!require_shape(weight, SCALES, &grid, err) ||
        !require_shape(weight, QZEROS, &(struct shape){2, {grid.dims[0], out / 8}}, err))
        return false;
    struct packing packing = {qweight, .fields = {.bits = 4, .order = FIELDS_INTERLEAVED}};
    stored.codes = tensor_unpacked(weight->arena, &packing, &(struct shape){2, {in, out}}, err);
    packing.words = part_of(weight, QZEROS);
    stored.zeros = tensor_unpacked(weight->arena, &packing, &grid, err);
    return (weight->tensor = tensor_scaled_transposed(weight->arena, &stored, err));
}

const struct scheme awq_scheme = {
    "awq", {"awq"}, "weight", {"qweight", "qzeros", "scales"}, is_i32_matrix, decode,
};
