/* The 4-bit formats whose codes pick from 16 unevenly spaced values. */
#include "convert/iq4_values.h"
#include "convert/kernels/decoding.h"

/* Twice each E2M1 value, so that all are integers; the scales are halved to match. ggml has no -0 here. */
static const bytes16 doubled_e2m1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* The compiler folds this into a constant. */
INLINE bytes16 iq4_table(void)
{
    bytes16 table = {0};
    FOR_UNROLLED (i, 16)
        table[i] = (int8_t)iq4_values[i];
    return table;
}

/* Byte i holds weight i in its low nibble and weight i + 16 in its high one.  w = scale * table[code] */
INLINE void store_looked_up(struct sixteen *out, bytes16 table, const uint8_t *nibbles, float scale)
{
    FOR_UNROLLED (run, 2)
        store_scaled(out + run, lookup_bytes(table, load_nibbles(nibbles, run)), scale);
}

BLOCK_DECODER(iq4_nl, 32)
{
    store_looked_up(out, iq4_table(), block->nibbles, get_f16(block->scale));
}

/* Each 32 weights have a 6-bit s: a bit pair of sub_scales_high over a nibble of sub_scales_low.
 * w = (scale * (s - 32)) * table[code] */
BLOCK_DECODER(iq4_xs, 256)
{
    const float scale = get_f16(block->scale);
    const uint32_t low = get_u32(block->sub_scales_low), high = get_u16(block->sub_scales_high);
    FOR_UNROLLED (i, 8) {
        const int s = (int)((low >> 4 * i & 15) | (high >> 2 * i & 3) << 4);
        store_looked_up(out + 2 * i, iq4_table(), block->nibbles + 16 * i, scale * (float)(s - 32));
    }
}

/* w = 2^(exponent - 127) * E2M1. To ggml an exponent of 255 is a number like any other. */
BLOCK_DECODER(mxfp4, 32)
{
    const uint32_t exponent = block->exponent;
    const uint32_t half_scale = exponent < 2 ? 1U << 21 << exponent : (exponent - 1) << 23;
    store_looked_up(out, doubled_e2m1, block->nibbles, get_f32(&half_scale));
}

/* Half of an unsigned E4M3. ggml ignores the top bit, except that 0x7F is zero and 0xFF is not. */
INLINE float half_of_ue4m3(uint8_t code)
{
    /* Moved into an f16, whose bias is 8 more, the code is its value over 256, subnormals included. */
    uint8_t as_f16[2];
    put_u16(as_f16, code == 0x7F ? 0 : (code & 0x7F) << 7);
    return get_f16(as_f16) * 128;
}

/* Each 16 weights have an E4M3 scale and 8 bytes: weight i in the low nibble of byte i, and weight i + 8 in
 * the high one.  w = scale * E2M1 */
BLOCK_DECODER(nvfp4, 64)
{
    FOR_UNROLLED (run, 4) {
        const uint64_t nibbles = get_u64(block->nibbles + 8 * run);
        store_scaled(out + run, lookup_bytes(doubled_e2m1, join(nibbles, nibbles >> 4) & 15),
                     half_of_ue4m3(block->sub_scales[run]));
    }
}

KERNEL_FAMILY(decode_nonlinear)
{
    k->to_f32[DT_IQ4_NL] = decode_iq4_nl;
    k->to_f32[DT_IQ4_XS] = decode_iq4_xs;
    k->to_f32[DT_MXFP4] = decode_mxfp4;
    k->to_f32[DT_NVFP4] = decode_nvfp4;
}
