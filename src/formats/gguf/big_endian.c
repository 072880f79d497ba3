#include "formats/gguf/big_endian.h"

#include "convert/ggml_blocks.h"
#include "tensor/stored.h"

/* A block's f16 scales are adjacent. */
static const struct scales {
    uint8_t count, offset;
} block_scales[DT_COUNT] = {
    [DT_Q1_0] = {1, offsetof(struct q1_0, scale)},     [DT_Q2_0] = {1, offsetof(struct q2_0, scale)},
    [DT_Q4_0] = {1, offsetof(struct q4_0, scale)},     [DT_Q4_1] = {2, offsetof(struct q4_1, scale)},
    [DT_Q8_0] = {1, offsetof(struct q8_0, scale)},     [DT_Q8_1] = {2, offsetof(struct q8_1, scale)},
    [DT_Q2_K] = {2, offsetof(struct q2_k, scale)},     [DT_Q3_K] = {1, offsetof(struct q3_k, scale)},
    [DT_Q4_K] = {2, offsetof(struct q4_k, scale)},     [DT_Q5_K] = {2, offsetof(struct q5_k, scale)},
    [DT_Q6_K] = {1, offsetof(struct q6_k, scale)},     [DT_TQ1_0] = {1, offsetof(struct tq1_0, scale)},
    [DT_IQ4_NL] = {1, offsetof(struct iq4_nl, scale)}, [DT_TQ2_0] = {1, offsetof(struct tq2_0, scale)},
};

struct swapped_blocks {
    struct tensor tensor;
    const struct tensor *base;
};

bool gguf_can_swap(enum dtype dtype)
{
    return dtypes[dtype].class != CLASS_BLOCK || block_scales[dtype].count || dtype == DT_MXFP4 ||
           dtype == DT_NVFP4;
}

static bool compute_blocks(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                           struct error *err)
{
    if (!tensor_elements(((const struct swapped_blocks *)tensor)->base, tensor->dtype, first, count, out,
                         err))
        return false;
    const struct scales scales = block_scales[tensor->dtype];
    const size_t bytes = dtype_bytes(tensor->dtype, count);
    for (size_t at = scales.offset; at < bytes; at += dtypes[tensor->dtype].block_bytes)
        for (size_t i = 0; i < scales.count; i++)
            put_u16(out + at + 2 * i, __builtin_bswap16(get_u16(out + at + 2 * i)));
    return true;
}

static bool check_blocks(const struct tensor *tensor, struct error *err)
{
    return tensor_check(((const struct swapped_blocks *)tensor)->base, err);
}

const struct tensor *gguf_swapped(struct arena *arena, const struct tensor *big_endian, struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_blocks, .check = check_blocks};
    if (dtypes[big_endian->dtype].class != CLASS_BLOCK)
        return tensor_byte_swapped(arena, big_endian, err);
    const struct shape shape = tensor_shape(big_endian);
    struct swapped_blocks *blocks = tensor_new(arena, sizeof *blocks, &kind, big_endian->dtype, &shape, err);
    if (!blocks)
        return NULL;
    blocks->base = big_endian;
    return &blocks->tensor;
}
