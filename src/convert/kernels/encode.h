/* What the block encoders share.
 *
 * An encoder works on a batch of LANES blocks, one to a lane: x[i] holds weight i of each. No arithmetic
 * crosses lanes, so every sum has the order of ggml's scalar code and rounds as it does, at any LANES. */
#pragma once

#include <math.h>

#include "convert/ggml_blocks.h"
#include "convert/simd/quads.h"

enum { SMALL_BLOCK = 32, SUPER_BLOCK = 256 };

#define UNROLL_BLOCK _Pragma("GCC unroll 32")

/* Encodes LANES blocks. */
typedef bool batch_fn(void *dst, const uint8_t *src);

static inline bool run_batches(batch_fn *batch, enum dtype type, uint8_t *dst, const uint8_t *src,
                               size_t blocks)
{
    const size_t dst_size = dtypes[type].block_bytes, src_size = dtypes[type].block_elems * sizeof(float);
    for (; blocks >= LANES; blocks -= LANES, dst += LANES * dst_size, src += LANES * src_size)
        if (!batch(dst, src))
            return false;
    if (blocks == 0)
        return true;
    /* The tail is padded with blocks of zeros. No block takes more than two bytes a weight. */
    uint8_t in[sizeof(float) * LANES * SUPER_BLOCK], out[2 * LANES * SUPER_BLOCK];
    memcpy(in, src, blocks * src_size);
    memset(in + blocks * src_size, 0, (LANES - blocks) * src_size);
    if (!batch(out, in))
        return false;
    memcpy(dst, out, blocks * dst_size);
    return true;
}

/* Heads the body that encodes one batch from `src` to `out`, and defines the kernel encode_NAME. */
#define BLOCK_ENCODER(name, type)                                                                \
    INLINE bool name##_body(struct name *out, const uint8_t *src);                               \
    static bool name##_batch(void *dst, const uint8_t *src)                                      \
    {                                                                                            \
        return name##_body(dst, src);                                                            \
    }                                                                                            \
    static bool encode_##name(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks) \
    {                                                                                            \
        return run_batches(name##_batch, type, dst, src, blocks);                                \
    }                                                                                            \
    INLINE bool name##_body(struct name *out, const uint8_t *src)

/* Loads a batch of blocks of `elems` weights. False for NaN, Inf, and weights so large that a search would
 * overflow and lose sight of them. No f16 scale reaches a weight above 2^29, nor so 32 that sum to 2^34. */
INLINE bool load_batch(vf32 *x, const uint8_t *src, size_t elems)
{
    vi32 sound = splat_i32(-1);
    for (size_t run = 0; run < elems; run += SMALL_BLOCK) {
        vf32 total = {0};
        UNROLL
        for (size_t i = run; i < run + SMALL_BLOCK; i += 4) {
            load_columns(x + i, src + i * sizeof(float), elems * sizeof(float));
            total += (abs_f32(x[i]) + abs_f32(x[i + 1])) + (abs_f32(x[i + 2]) + abs_f32(x[i + 3]));
        }
        sound &= total < 0x1p34F;
    }
    return !any_lane(~sound);
}

INLINE vf32 keep_f32(vi32 mask, vf32 values)
{
    return (vf32)(mask & (vi32)values);
}

/* numerator / denominator, or 0 where that would divide by zero. */
INLINE vf32 ratio_or_zero(vf32 numerator, vf32 denominator)
{
    return keep_f32(denominator != 0, numerator / denominator);
}

INLINE vf32 inverse_or_zero(vf32 values)
{
    return ratio_or_zero(splat_f32(1), values);
}

/* Towards zero. The values must fit. */
INLINE vi32 to_i32(vf32 values)
{
    return __builtin_convertvector(values, vi32);
}

/* The first value of the greatest magnitude, with its sign; +0 if all are zero. */
INLINE vf32 signed_peak(const vf32 *x, int count)
{
    vf32 peak = {0}, magnitude = {0};
    UNROLL
    for (int i = 0; i < count; i++) {
        peak = select_f32(abs_f32(x[i]) > magnitude, x[i], peak);
        magnitude = max_f32(abs_f32(x[i]), magnitude);
    }
    return peak;
}

struct range {
    vf32 min, max;
};

/* Of two zeros, the first wins. */
INLINE struct range range_of(const vf32 *x, int count)
{
    struct range range = {x[0], x[0]};
    UNROLL
    for (int i = 1; i < count; i++)
        range = (struct range){min_f32(x[i], range.min), max_f32(x[i], range.max)};
    return range;
}

/* Adding this leaves the nearest integer in the mantissa, biased by 2^22. */
#define ROUNDER 0x1.8p23F

/* Positive floats order as their bits do, and integer comparisons leave the CPU's float adders free. */
INLINE vf32 clamp_rounded(vi32 bits, float low, float high)
{
    return (vf32)min_i32(max_i32(bits, (vi32)splat_f32(ROUNDER + low)), (vi32)splat_f32(ROUNDER + high)) -
           ROUNDER;
}

/* The nearest integer within low..high, ties to even. Like ggml it trusts the mantissa alone, so beyond 2^22
 * the value wraps, Inf gives `low` and NaN gives 0. Tiny and nearly constant blocks get there. */
INLINE vf32 nearest_level(vf32 values, float low, float high)
{
    return clamp_rounded(((vi32)(values + ROUNDER) & 0x7FFFFF) | (vi32)splat_f32(0x1p23F), low, high);
}

/* The same in fewer steps, for values that are known not to wrap. */
INLINE vf32 small_level(vf32 values, float low, float high)
{
    return clamp_rounded((vi32)(values + ROUNDER), low, high);
}

/* One member of each block of a batch. */
struct field {
    uint8_t *first;
    size_t size, pitch;
};
#define FIELD(out, member) ((struct field){(out)->member, sizeof(out)->member, sizeof *(out)})

/* Lane n of words[0], words[1]... becomes the field of block n. */
INLINE void put_words(struct field field, const vu32 *words)
{
    if (field.size % 16 == 0) {
        for (size_t at = 0; at < field.size; at += 16)
            store_columns(field.first + at, field.pitch, words + at / 4);
        return;
    }
    for (size_t at = 0; at < field.size; at += 4) {
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it misreads the lane */
            const uint32_t word = words[at / 4][lane];
            memcpy(field.first + lane * field.pitch + at, &word, min_u64(4, field.size));
        }
    }
}

/* Stores each scale as f16 and gives what a decoder will read. False if one is beyond f16. */
INLINE bool put_scale(struct field field, vf32 scale, vf32 *stored)
{
    uint8_t halves[2 * LANES];
    store_f16(halves, scale);
    UNROLL
    for (size_t lane = 0; lane < LANES; lane++)
        memcpy(field.first + lane * field.pitch, halves + 2 * lane, 2);
    *stored = widen_f16(halves);
    return !any_lane(~(abs_f32(*stored) < INFINITY));
}

/* Codes of 0..255 are kept four to a word, so that one shift moves four. Sets code `i`, in rising order. */
INLINE void set_code(vu32 *codes, int i, vi32 code)
{
    codes[i / 4] = i % 4 ? codes[i / 4] | (vu32)code << i % 4 * 8 : (vu32)code;
}

/* The layout of nearly all of ggml's fields. It takes `width` bits from bit `shift` of each code. Each `run`
 * bytes of the field hold the next `run` codes in their lowest bits, the `run` after those above, and so on.
 */
INLINE void put_bits(struct field field, const vu32 *codes, size_t run, int shift, int width)
{
    const uint32_t mask = ((1U << width) - 1) * 0x01010101U;
    const size_t layers = 8 / width, run_words = run / 4;
    vu32 words[SUPER_BLOCK / 8];
    UNROLL
    for (size_t i = 0; i < field.size / 4; i++) {
        const vu32 *first = codes + i / run_words * run_words * layers + i % run_words;
        words[i] = (vu32){0};
        UNROLL
        for (size_t layer = 0; layer < layers; layer++)
            words[i] |= (first[layer * run_words] >> shift & mask) << layer * width;
    }
    put_words(field, words);
}
