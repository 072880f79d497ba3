/* The block formats with one scale to a block and evenly spaced values. */
#include "convert/kernels/decoding.h"

/* Bit i of the block is weight i.  w = bit ? scale : -scale */
BLOCK_DECODER(q1_0, 128)
{
    const vi32 negative = (vi32)splat_f32(-get_f16(block->scale));
    FOR_UNROLLED (run, 8) {
        const bytes16 positive = load_bit_masks(block->signs + 2 * run);
        FOR_UNROLLED (part, 16 / LANES)
            store_part(out + run, part, (vf32)(negative ^ (widen_part(positive, part) & INT32_MIN)));
    }
}

/* Bits 2i and 2i + 1 of the block are weight i.  w = scale * (code - 1) */
BLOCK_DECODER(q2_0, 64)
{
    const float scale = get_f16(block->scale);
    FOR_UNROLLED (run, 4) {
        const vi32 word = splat_i32((int32_t)get_u32(block->codes + 4 * run));
        FOR_UNROLLED (part, 16 / LANES) {
            const vi32 codes = word >> 2 * (lane_numbers() + (int)part * LANES) & 3;
            store_part(out + run, part, scale * to_f32(codes - 1));
        }
    }
}

/* Byte i holds weight i in its low nibble and weight i + 16 in its high one.  w = scale * (code - 8) */
BLOCK_DECODER(q4_0, 32)
{
    FOR_UNROLLED (run, 2)
        store_scaled(out + run, load_nibbles(block->nibbles, run) - 8, get_f16(block->scale));
}

/* Which of two NaNs a sum keeps is up to the compiler, so the product must not be one if `min` is. */
INLINE void store_from_min(struct sixteen *out, bytes16 first, bytes16 second, float scale, float min)
{
    if (__builtin_expect(min != min, 0))
        scale = 0;
    store_scaled_plus(out, first, scale, min);
    store_scaled_plus(out + 1, second, scale, min);
}

/* Nibbles as in q4_0.  w = scale * code + min */
BLOCK_DECODER(q4_1, 32)
{
    store_from_min(out, load_nibbles(block->nibbles, 0), load_nibbles(block->nibbles, 1),
                   get_f16(block->scale), get_f16(block->min));
}

/* Nibbles as in q4_0, under bit i of high_bits for weight i. */
INLINE bytes16 five_bit_codes(const uint8_t *nibbles, const uint8_t *high_bits, size_t run)
{
    return load_nibbles(nibbles, run) | (load_bit_masks(high_bits + 2 * run) & 16);
}

/* w = scale * (code - 16) */
BLOCK_DECODER(q5_0, 32)
{
    FOR_UNROLLED (run, 2)
        store_scaled(out + run, five_bit_codes(block->nibbles, block->high_bits, run) - 16,
                     get_f16(block->scale));
}

/* w = scale * code + min */
BLOCK_DECODER(q5_1, 32)
{
    store_from_min(out, five_bit_codes(block->nibbles, block->high_bits, 0),
                   five_bit_codes(block->nibbles, block->high_bits, 1), get_f16(block->scale),
                   get_f16(block->min));
}

/* One signed byte to a weight.  w = scale * code */
INLINE void store_scaled_bytes(struct sixteen *out, const uint8_t *codes, size_t runs, float scale)
{
    FOR_UNROLLED (run, runs)
        store_scaled(out + run, load_bytes(codes + 16 * run), scale);
}

BLOCK_DECODER(q8_0, 32)
{
    store_scaled_bytes(out, block->codes, 2, get_f16(block->scale));
}

/* The sums in q8_1 and q8_k serve only dot products. */
BLOCK_DECODER(q8_1, 32)
{
    store_scaled_bytes(out, block->codes, 2, get_f16(block->scale));
}

BLOCK_DECODER(q8_k, 256)
{
    store_scaled_bytes(out, block->codes, 16, get_f32(block->scale));
}

/* A byte is a fraction of 256 in base 3. This is its first digit, less one; tripling it drops that digit. */
INLINE bytes16 first_trits(bytes16 fractions)
{
    return (bytes16)((fractions <= 256 / 3) - (fractions > 2 * 256 / 3));
}

/*     digit n of         is weight
 *     trits[i], i < 32   32n + i
 *     trits[32 + i]      160 + 16n + i
 *     last_trits[i]      240 + 4n + i        w = scale * (digit - 1) */
BLOCK_DECODER(tq1_0, 256)
{
    const float scale = get_f16(block->scale);
    FOR_UNROLLED (third, 3) {
        bytes16 fractions = load_bytes(block->trits + 16 * third);
        FOR_UNROLLED (n, 5) {
            store_scaled(out + (third < 2 ? 2 * n + third : 10 + n), first_trits(fractions), scale);
            fractions += fractions + fractions;
        }
    }
    const bytes16 last = (bytes16)((words4){0} + get_u32(block->last_trits));
    const bytes16 powers = {1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    store_scaled(out + 15, first_trits(last * powers), scale);
}

/* Codes as load_bit_pairs() shows.  w = scale * (code - 1) */
BLOCK_DECODER(tq2_0, 256)
{
    const float scale = get_f16(block->scale);
    FOR_UNROLLED (run, 16)
        store_scaled(out + run, load_bit_pairs(block->codes, run, 0) - 1, scale);
}

KERNEL_FAMILY(decode_linear)
{
    k->to_f32[DT_Q1_0] = decode_q1_0;
    k->to_f32[DT_Q2_0] = decode_q2_0;
    k->to_f32[DT_Q4_0] = decode_q4_0;
    k->to_f32[DT_Q4_1] = decode_q4_1;
    k->to_f32[DT_Q5_0] = decode_q5_0;
    k->to_f32[DT_Q5_1] = decode_q5_1;
    k->to_f32[DT_Q8_0] = decode_q8_0;
    k->to_f32[DT_Q8_1] = decode_q8_1;
    k->to_f32[DT_Q8_K] = decode_q8_k;
    k->to_f32[DT_TQ1_0] = decode_tq1_0;
    k->to_f32[DT_TQ2_0] = decode_tq2_0;
}
