/* Encoders for the blocks of 32 weights whose scale comes straight from their extremes. */
#include "convert/kernels/encode.h"

enum { CODE_WORDS = SMALL_BLOCK / 4 };

/* Below 2^-128 a scale has no finite inverse. ggml then casts Inf and NaN to codes, which gives 0 on x86. */
INLINE vi32 is_finite(vf32 inverse)
{
    return abs_f32(inverse) < INFINITY;
}

INLINE vf32 finite_inverse(vf32 scale)
{
    return keep_f32(is_finite(1 / scale), 1 / scale);
}

/* weight = scale * (code - levels / 2), with the peak at code 0. */
INLINE bool fit_centred(vu32 *codes, const uint8_t *src, float levels, struct field scale_field)
{
    vf32 x[SMALL_BLOCK], stored;
    if (!load_batch(x, src, SMALL_BLOCK))
        return false;
    const vf32 scale = signed_peak(x, SMALL_BLOCK) / (-levels / 2);
    const vf32 inverse = finite_inverse(scale);
    const vi32 top = is_finite(inverse_or_zero(scale)) & (int)(levels - 1);
    UNROLL_BLOCK
    for (int i = 0; i < SMALL_BLOCK; i++)
        set_code(codes, i, min_i32(to_i32(x[i] * inverse + (levels / 2 + 0.5F)), top));
    return put_scale(scale_field, scale, &stored);
}

/* weight = scale * code + min. */
INLINE bool fit_range(vu32 *codes, const uint8_t *src, float levels, struct field scale_field,
                      struct field min_field)
{
    vf32 x[SMALL_BLOCK], stored;
    if (!load_batch(x, src, SMALL_BLOCK))
        return false;
    const struct range range = range_of(x, SMALL_BLOCK);
    const vf32 scale = (range.max - range.min) / (levels - 1), inverse = finite_inverse(scale);
    UNROLL_BLOCK
    for (int i = 0; i < SMALL_BLOCK; i++)
        set_code(codes, i, to_i32((x[i] - range.min) * inverse + 0.5F));
    return put_scale(scale_field, scale, &stored) && put_scale(min_field, range.min, &stored);
}

/* Bit i of the field is the fifth bit of code i. The product gathers a word's four into its top bits. */
INLINE void put_fifth_bits(struct field field, const vu32 *codes)
{
    vu32 bits = {0};
    UNROLL
    for (int i = 0; i < CODE_WORDS; i++)
        bits |= (codes[i] & 0x10101010) * 0x01020408 >> 28 << 4 * i;
    put_words(field, &bits);
}

BLOCK_ENCODER(q4_0, DT_Q4_0)
{
    vu32 codes[CODE_WORDS];
    if (!fit_centred(codes, src, 16, FIELD(out, scale)))
        return false;
    put_bits(FIELD(out, nibbles), codes, 16, 0, 4);
    return true;
}

BLOCK_ENCODER(q4_1, DT_Q4_1)
{
    vu32 codes[CODE_WORDS];
    if (!fit_range(codes, src, 16, FIELD(out, scale), FIELD(out, min)))
        return false;
    put_bits(FIELD(out, nibbles), codes, 16, 0, 4);
    return true;
}

BLOCK_ENCODER(q5_0, DT_Q5_0)
{
    vu32 codes[CODE_WORDS];
    if (!fit_centred(codes, src, 32, FIELD(out, scale)))
        return false;
    put_fifth_bits(FIELD(out, high_bits), codes);
    put_bits(FIELD(out, nibbles), codes, 16, 0, 4);
    return true;
}

BLOCK_ENCODER(q5_1, DT_Q5_1)
{
    vu32 codes[CODE_WORDS];
    if (!fit_range(codes, src, 32, FIELD(out, scale), FIELD(out, min)))
        return false;
    put_fifth_bits(FIELD(out, high_bits), codes);
    put_bits(FIELD(out, nibbles), codes, 16, 0, 4);
    return true;
}

/* roundf(). Adding a full half would carry the float just below a half up to one. */
INLINE vi32 round_half_away(vf32 values)
{
    return to_i32(values + (vf32)(((vi32)values & INT32_MIN) | (vi32)splat_f32(0x1.fffffep-2F)));
}

BLOCK_ENCODER(q8_0, DT_Q8_0)
{
    vf32 x[SMALL_BLOCK], magnitude = {0}, stored;
    vu32 codes[CODE_WORDS];
    if (!load_batch(x, src, SMALL_BLOCK))
        return false;
    UNROLL_BLOCK
    for (int i = 0; i < SMALL_BLOCK; i++)
        magnitude = max_f32(abs_f32(x[i]), magnitude);
    const vf32 scale = magnitude / 127, inverse = finite_inverse(scale);
    UNROLL_BLOCK
    for (int i = 0; i < SMALL_BLOCK; i++)
        set_code(codes, i, round_half_away(x[i] * inverse) & 0xFF);
    put_words(FIELD(out, codes), codes);
    return put_scale(FIELD(out, scale), scale, &stored);
}

KERNEL_FAMILY(encode_legacy)
{
    k->from_f32[DT_Q4_0] = encode_q4_0;
    k->from_f32[DT_Q4_1] = encode_q4_1;
    k->from_f32[DT_Q5_0] = encode_q5_0;
    k->from_f32[DT_Q5_1] = encode_q5_1;
    k->from_f32[DT_Q8_0] = encode_q8_0;
}
