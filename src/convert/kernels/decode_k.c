/* The K formats: 256 weights in sub-blocks of 16 or 32, whose own scales are quantised too. */
#include "convert/kernels/decoding.h"

/* Bit n of byte i belongs to weight 32n + i. */
INLINE bytes16 load_high_bits(const uint8_t *src, size_t run, size_t to)
{
    return move_bits(load_bytes(src + run % 2 * 16), run / 2, 1, to);
}

/* Codes as load_bit_pairs() shows. A byte for each 16 weights has s in its low nibble and m in its high one.
 * w = (scale * s) * code - min_scale * m */
BLOCK_DECODER(q2_k, 256)
{
    float scales[16], mins[16];
    store_scales(scales, load_nibbles(block->sub_scales, 0), get_f16(block->scale));
    store_scales(mins, load_nibbles(block->sub_scales, 1), get_f16(block->min_scale));
    FOR_UNROLLED (run, 16)
        store_scaled_minus(out + run, load_bit_pairs(block->codes, run, 0), scales[run], mins[run]);
}

/* A code is a high bit over a bit pair. Each 16 weights have a 6-bit s:
 *
 *     bits          7 6        5 4       3 2       1 0
 *     byte i < 8    low 4 of s[i + 8]    low 4 of s[i]
 *     byte 8 + i    s[i + 12]  s[i + 8]  s[i + 4]  s[i]    (high 2 of each)
 *
 * w = (scale * (s - 32)) * (code - 4) */
BLOCK_DECODER(q3_k, 256)
{
    const uint64_t low = get_u64(block->sub_scales);
    const uint32_t high = get_u32(block->sub_scales + 8);
    const bytes16 highs = (bytes16)(words4){high, high >> 2, high >> 4, high >> 6};
    float scales[16];
    store_scales(scales, ((join(low, low >> 4) & 15) | move_bits(highs, 0, 2, 4)) - 32,
                 get_f16(block->scale));
    FOR_UNROLLED (run, 16) {
        const bytes16 codes = load_bit_pairs(block->codes, run, 0) | load_high_bits(block->high_bits, run, 2);
        store_scaled(out + run, codes - 4, scales[run]);
    }
}

/* In q4_k and q5_k each 32 weights have a 6-bit s and m. This gives the eight s, then the eight m.
 *
 *     bits          7 6                  5 4    3 2 1 0
 *     byte i < 4    high 2 of s[i + 4]   s[i]
 *     byte 4 + i    high 2 of m[i + 4]   m[i]
 *     byte 8 + i    low 4 of m[i + 4]           low 4 of s[i + 4]        */
INLINE bytes16 scales_then_mins(const uint8_t *src)
{
    const uint32_t s = get_u32(src), m = get_u32(src + 4), low = get_u32(src + 8);
    const uint32_t low4 = 0x0F0F0F0F, high2 = 0x30303030;
    const words4 words = {s, (s >> 2 & high2) | (low & low4), m, (m >> 2 & high2) | (low >> 4 & low4)};
    return (bytes16)words & 63;
}

/* Each 32 bytes hold 32 weights in their low nibbles and the next 32 in their high ones.
 * w = (scale * s) * code - min_scale * m */
#define DECODE_WITH_MINS(fifth_bits)                                                                 \
    const bytes16 factors = scales_then_mins(block->sub_scales);                                     \
    float scales[16], mins[16];                                                                      \
    store_scales(scales, factors, get_f16(block->scale));                                            \
    store_scales(mins, factors, get_f16(block->min_scale));                                          \
    FOR_UNROLLED (run, 16) {                                                                         \
        const bytes16 low = load_nibbles(block->nibbles + run / 4 * 32 + run % 2 * 16, run / 2 % 2); \
        store_scaled_minus(out + run, low | (fifth_bits), scales[run / 2], mins[8 + run / 2]);       \
    }

BLOCK_DECODER(q4_k, 256)
{
    DECODE_WITH_MINS(0);
}

BLOCK_DECODER(q5_k, 256)
{
    DECODE_WITH_MINS(load_high_bits(block->high_bits, run, 4));
}

/* A code is a bit pair over a nibble. Each 64 bytes hold 64 weights in their low nibbles and the next 64 in
 * their high ones. Each 16 weights have a signed byte s.  w = (scale * s) * (code - 32) */
BLOCK_DECODER(q6_k, 256)
{
    float scales[16];
    store_scales(scales, load_bytes(block->sub_scales), get_f16(block->scale));
    FOR_UNROLLED (run, 16) {
        const bytes16 low = load_nibbles(block->nibbles + run / 8 * 64 + run % 4 * 16, run / 4 % 2);
        store_scaled(out + run, (low | load_bit_pairs(block->high_bits, run, 4)) - 32, scales[run]);
    }
}

KERNEL_FAMILY(decode_k)
{
    k->to_f32[DT_Q2_K] = decode_q2_k;
    k->to_f32[DT_Q3_K] = decode_q3_k;
    k->to_f32[DT_Q4_K] = decode_q4_k;
    k->to_f32[DT_Q5_K] = decode_q5_k;
    k->to_f32[DT_Q6_K] = decode_q6_k;
}
