/* What the block decoders share. Each unpacks 16 codes at a time as signed bytes, then scales them as floats.
 *
 * Signs are applied to the integers and products are taken in ggml's order, so that zeros get ggml's signs.
 */
#pragma once

#include "convert/ggml_blocks.h"
#include "convert/iq_codebooks.h"
#include "convert/simd/simd.h"

typedef uint32_t words4 __attribute__((vector_size(16)));
typedef uint64_t halves2 __attribute__((vector_size(16)));

/* Sixteen weights of output, at any address. */
struct sixteen {
    uint8_t bytes[16 * sizeof(float)];
};

/* Heads the body that decodes one `block` into `out`, and defines the kernel that repeats it. */
#define BLOCK_DECODER(type, elems)                                                                  \
    INLINE void type##_block(struct sixteen *restrict, const struct type *restrict);                \
    static void decode_##type(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks)    \
    {                                                                                               \
        for (size_t i = 0; i < blocks; i++)                                                         \
            type##_block((struct sixteen *)dst + i * ((elems) / 16), (const struct type *)src + i); \
    }                                                                                               \
    INLINE void type##_block(struct sixteen *restrict out, const struct type *restrict block)

#define FOR_UNROLLED(i, count) UNROLL for (size_t i = 0; (i) < (count); (i)++)

INLINE bytes16 load_bytes(const uint8_t *src)
{
    bytes16 bytes;
    memcpy(&bytes, src, sizeof bytes);
    return bytes;
}

INLINE bytes16 join(uint64_t first, uint64_t second)
{
    return (bytes16)(halves2){first, second};
}

/* In each byte, the `width` bits at bit `from`, moved to bit `to`. x86 has no shift of bytes. */
INLINE bytes16 move_bits(bytes16 bytes, size_t from, size_t width, size_t to)
{
    const words4 moved = from > to ? (words4)bytes >> (from - to) : (words4)bytes << (to - from);
    return (bytes16)moved & (uint8_t)(((1 << width) - 1) << to);
}

/* The low (0) or the high (1) nibbles of 16 bytes. */
INLINE bytes16 load_nibbles(const uint8_t *src, size_t which)
{
    return move_bits(load_bytes(src), 4 * which, 4, 0);
}

/* Sixteen bits, each as a byte of all ones or all zeros. */
INLINE bytes16 load_bit_masks(const uint8_t *src)
{
    return join(bit_masks[src[0]], bit_masks[src[1]]);
}

/* Codes of two bits for run `run` of 16 weights. Each 32 bytes hold 128 weights:
 *
 *     bits      7 6      5 4      3 2     1 0
 *     byte i    i + 96   i + 64   i + 32  i        */
INLINE bytes16 load_bit_pairs(const uint8_t *src, size_t run, size_t to)
{
    return move_bits(load_bytes(src + run / 8 * 32 + run % 2 * 16), run % 8 / 2 * 2, 2, to);
}

INLINE void store_part(void *out, size_t part, vf32 values)
{
    store_f32((uint8_t *)out + part * sizeof values, values);
}

/* out[i] = scale * codes[i], for 16 floats. */
INLINE void store_scaled(void *out, bytes16 codes, float scale)
{
    FOR_UNROLLED (part, 16 / LANES)
        store_part(out, part, scale * to_f32(widen_part(codes, part)));
}

/* The same for a block's scales. The barrier keeps them in memory, from where a broadcast takes no shuffle.
 */
INLINE void store_scales(float scales[16], bytes16 codes, float scale)
{
    store_scaled(scales, codes, scale);
    __asm__("" : "+m"(*(float(*)[16])scales));
}

/* out[i] = scale * codes[i] + offset. */
INLINE void store_scaled_plus(void *out, bytes16 codes, float scale, float offset)
{
    FOR_UNROLLED (part, 16 / LANES)
        store_part(out, part, scale * to_f32(widen_part(codes, part)) + offset);
}

/* out[i] = scale * codes[i] - offset. */
INLINE void store_scaled_minus(void *out, bytes16 codes, float scale, float offset)
{
    FOR_UNROLLED (part, 16 / LANES)
        store_part(out, part, scale * to_f32(widen_part(codes, part)) - offset);
}
