/* The IQ formats whose indices each name 4 or 8 weights in a codebook.
 *
 * A weight is scale * (2s + 1) * entry, over a power of two. Every such product is exact in f32, so the order
 * of the factors does not matter. */
#include "convert/kernels/decoding.h"

INLINE bytes16 negate_where(bytes16 masks, bytes16 magnitudes)
{
    return (magnitudes ^ masks) - masks;
}

/* scales[s] = scale * (2s + 1). */
INLINE void list_scales(float scales[16], float scale)
{
    store_scales(scales, (bytes16){1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31}, scale);
}

INLINE uint32_t nibble_at(const uint8_t *src, size_t index)
{
    return src[index / 2] >> index % 2 * 4 & 15;
}

/* Two entries, each moved up by an eighth, or down if its flag is set. */
INLINE bytes16 iq1_codes(uint32_t first, bool first_down, uint32_t second, bool second_down)
{
    return join(iq1_codebook[first], iq1_codebook[second]) +
           (join(-(uint64_t)first_down, -(uint64_t)second_down) | 1);
}

/* Each 32 weights have four index bytes and 16 bits of `high`:
 *
 *     bits    15     14..12   11..0
 *             down   s        the high 3 bits of each index
 *
 * w = scale * (2s + 1) * (entry +- 1/8) */
BLOCK_DECODER(iq1_s, 256)
{
    float scales[16];
    list_scales(scales, get_f16(block->scale) / 8);
    FOR_UNROLLED (run, 16) {
        const uint32_t high = get_u16(block->high + run / 2 * 2), tops = high >> run % 2 * 6;
        const uint8_t *low = block->indices + 2 * run;
        const bytes16 codes =
            iq1_codes(low[0] | (tops & 7) << 8, high >> 15, low[1] | (tops >> 3 & 7) << 8, high >> 15);
        store_scaled(out + run, codes, scales[high >> 12 & 7]);
    }
}

/* Each index has a nibble of `high`: `down` over its high 3 bits. Each 64 weights have 16 bits of sub_scales:
 *
 *     bits    15..12                       11..0
 *             a nibble of the f16 scale    a 3-bit s for each 16 weights
 *
 * w = scale * (2s + 1) * (entry +- 1/8) */
BLOCK_DECODER(iq1_m, 256)
{
    const uint8_t *packed = block->sub_scales;
    const uint8_t scale_bytes[2] = {packed[1] >> 4 | (packed[3] & 0xF0), packed[5] >> 4 | (packed[7] & 0xF0)};
    float scales[16];
    list_scales(scales, get_f16(scale_bytes) / 8);
    FOR_UNROLLED (run, 16) {
        const uint8_t *low = block->indices + 2 * run, high = block->high[run];
        const bytes16 codes =
            iq1_codes(low[0] | (high & 7) << 8, high & 8, low[1] | (high >> 4 & 7) << 8, high >> 7);
        store_scaled(out + run, codes, scales[get_u16(packed + run / 4 * 2) >> run % 4 * 3 & 7]);
    }
}

/* In iq2_xxs and iq3_xxs each 32 weights share a word:
 *
 *     bits    31..28   27..0
 *             s        7 signs for each 8 weights; the eighth is their parity        */
INLINE void store_xxs(struct sixteen *out, size_t run, bytes16 magnitudes, uint32_t word, const float *scales)
{
    const uint32_t signs = word >> run % 2 * 14;
    const bytes16 masks = join(even_bit_masks[signs & 127], even_bit_masks[signs >> 7 & 127]);
    store_scaled(out + run, negate_where(masks, magnitudes), scales[word >> 28]);
}

/* A group is four index bytes and the word above.  w = +-scale * (2s + 1) / 8 * entry */
BLOCK_DECODER(iq2_xxs, 256)
{
    float scales[16];
    list_scales(scales, get_f16(block->scale) / 8);
    FOR_UNROLLED (run, 16) {
        const uint8_t *group = block->groups + run / 2 * 8, *indices = group + run % 2 * 2;
        const bytes16 magnitudes = join(iq2_xxs_codebook[indices[0]], iq2_xxs_codebook[indices[1]]);
        store_xxs(out, run, magnitudes, get_u32(group + 4), scales);
    }
}

/* Each 8 weights have 16 bits: 7 signs, as in iq2_xxs, over a 9-bit index. Each 16 have a nibble s.
 * w = +-scale * (2s + 1) / 8 * entry */
BLOCK_DECODER(iq2_xs, 256)
{
    float scales[16];
    list_scales(scales, get_f16(block->scale) / 8);
    FOR_UNROLLED (run, 16) {
        const uint32_t first = get_u16(block->codes + 4 * run), second = get_u16(block->codes + 4 * run + 2);
        const bytes16 codes = negate_where(join(even_bit_masks[first >> 9], even_bit_masks[second >> 9]),
                                           join(iq2_xs_codebook[first & 511], iq2_xs_codebook[second & 511]));
        store_scaled(out + run, codes, scales[nibble_at(block->sub_scales, run)]);
    }
}

/* Each 8 weights have an index byte, its two high bits, and a byte of signs. Each 16 have a nibble s.
 * w = +-scale * (2s + 1) / 8 * entry */
BLOCK_DECODER(iq2_s, 256)
{
    float scales[16];
    list_scales(scales, get_f16(block->scale) / 8);
    FOR_UNROLLED (run, 16) {
        const uint8_t *low = block->indices + 2 * run;
        const uint32_t high = nibble_at(block->high, run);
        const bytes16 magnitudes =
            join(iq2_s_codebook[low[0] | (high & 3) << 8], iq2_s_codebook[low[1] | (high >> 2) << 8]);
        store_scaled(out + run, negate_where(load_bit_masks(block->signs + 2 * run), magnitudes),
                     scales[nibble_at(block->sub_scales, run)]);
    }
}

/* Four entries of four weights. Bit i of `high` is the ninth bit of index i. */
INLINE bytes16 iq3_magnitudes(const uint32_t *codebook, const uint8_t *low, uint32_t high)
{
    return (bytes16)(words4){codebook[low[0] | (high << 8 & 256)], codebook[low[1] | (high << 7 & 256)],
                             codebook[low[2] | (high << 6 & 256)], codebook[low[3] | (high << 5 & 256)]};
}

/* Each 4 weights have an index byte, and each 32 a word as in iq2_xxs.  w = +-scale * (2s + 1) / 4 * entry */
BLOCK_DECODER(iq3_xxs, 256)
{
    float scales[16];
    list_scales(scales, get_f16(block->scale) / 4);
    FOR_UNROLLED (run, 16)
        store_xxs(out, run, iq3_magnitudes(iq3_xxs_codebook, block->indices + 4 * run, 0),
                  get_u32(block->groups + run / 2 * 4), scales);
}

/* Each weight has a sign bit, each 4 an index byte and its high bit, and each 32 a nibble s.
 * w = +-scale * (2s + 1) * entry */
BLOCK_DECODER(iq3_s, 256)
{
    float scales[16];
    list_scales(scales, get_f16(block->scale));
    FOR_UNROLLED (run, 16) {
        const bytes16 magnitudes =
            iq3_magnitudes(iq3_s_codebook, block->indices + 4 * run, nibble_at(block->high, run));
        store_scaled(out + run, negate_where(load_bit_masks(block->signs + 2 * run), magnitudes),
                     scales[nibble_at(block->sub_scales, run / 2)]);
    }
}

KERNEL_FAMILY(decode_iq)
{
    k->to_f32[DT_IQ1_S] = decode_iq1_s;
    k->to_f32[DT_IQ1_M] = decode_iq1_m;
    k->to_f32[DT_IQ2_XXS] = decode_iq2_xxs;
    k->to_f32[DT_IQ2_XS] = decode_iq2_xs;
    k->to_f32[DT_IQ2_S] = decode_iq2_s;
    k->to_f32[DT_IQ3_XXS] = decode_iq3_xxs;
    k->to_f32[DT_IQ3_S] = decode_iq3_s;
}
