#include "convert/reference.h"

#include <math.h>

#include "base/bytes.h"
#include "convert/scalar_types.h"

static float from_bits(uint32_t bits)
{
    return get_f32(&bits);
}

/* A NaN keeps its sign and leading payload and becomes quiet, as F16C and NEON do it. */
float f16_to_f32(uint16_t bits)
{
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7FFF;
    if (magnitude >= 0x7C00)
        return from_bits(sign | 0x7F800000 | magnitude << 13 | (magnitude > 0x7C00 ? 0x400000 : 0));
    if (magnitude >= 0x0400)
        return from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
    const float subnormal = (float)magnitude * 0x1p-24F;
    return sign ? -subnormal : subnormal;
}

static uint32_t shift_to_nearest_even(uint32_t value, int bits)
{
    return (value + (1U << (bits - 1)) - 1 + (value >> bits & 1)) >> bits;
}

uint16_t f32_to_f16(float value)
{
    const uint32_t bits = get_u32(&value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
    const int exponent = (int)(magnitude >> 23) - 127;
    if (isnan(value))
        return sign | 0x7E00 | (magnitude >> 13 & 0x3FF);
    if (exponent > 15)
        return sign | 0x7C00;
    if (exponent >= -14)
        return sign | shift_to_nearest_even(magnitude - ((127 - 15) << 23), 13);
    if (exponent >= -25)
        return sign | shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, -1 - exponent);
    return sign;
}

static uint16_t f32_to_bf16(float value)
{
    const uint32_t bits = get_u32(&value);
    return isnan(value) ? bits >> 16 | 0x40 : shift_to_nearest_even(bits, 16);
}

static float minifloat_value(struct minifloat format, unsigned code)
{
    const unsigned sign = 1U << (format.exponent_bits + format.mantissa_bits),
                   one = 1U << format.mantissa_bits;
    const unsigned magnitude = code & (sign - 1), exponent = magnitude / one, mantissa = magnitude % one;
    float value = exponent
                      ? ldexpf((float)(one + mantissa), (int)exponent - format.bias - format.mantissa_bits)
                      : ldexpf((float)mantissa, 1 - format.bias - format.mantissa_bits);
    if (format.specials == LIKE_IEEE && magnitude >= sign - one)
        value = mantissa ? NAN : INFINITY;
    if ((format.specials == NAN_AT_ALL_ONES && magnitude == sign - 1) ||
        (format.specials == NAN_AT_NEGATIVE_ZERO && code == sign))
        value = NAN;
    return code & sign ? -value : value;
}

/* Codes narrower than a byte fill it from the low bit up. */
static void decode_minifloats(struct minifloat format, uint8_t *dst, const uint8_t *src, size_t elems)
{
    const size_t width = 1 + (size_t)format.exponent_bits + format.mantissa_bits;
    for (size_t i = 0; i < elems; i++) {
        const size_t byte = i * width / 8, shift = i * width % 8;
        const unsigned window = src[byte] | (shift + width > 8 ? src[byte + 1] << 8 : 0);
        put_f32(dst + 4 * i, minifloat_value(format, window >> shift & ((1U << width) - 1)));
    }
}

#define DEFINE_MINIFLOAT(name)                                                                   \
    static void decode_##name(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks) \
    {                                                                                            \
        decode_minifloats(name, dst, src, dtypes[DT_##name].block_elems *blocks);                \
    }
MINIFLOATS(DEFINE_MINIFLOAT)

#define EACH_ELEMENT(from, to, expression)        \
    for (size_t i = 0; i < count; i++) {          \
        from x;                                   \
        memcpy(&x, src + i * sizeof x, sizeof x); \
        const to y = (to)(expression);            \
        memcpy(dst + i * sizeof y, &y, sizeof y); \
    }

#define DEFINE_DECODER(name, from, to, expression)                                     \
    static void name(uint8_t *restrict dst, const uint8_t *restrict src, size_t count) \
    {                                                                                  \
        EACH_ELEMENT(from, to, expression)                                             \
    }

#define DEFINE_ENCODER(name, to, expression)                                           \
    static bool name(uint8_t *restrict dst, const uint8_t *restrict src, size_t count) \
    {                                                                                  \
        EACH_ELEMENT(float, to, expression)                                            \
        return true;                                                                   \
    }

DEFINE_DECODER(decode_f16, uint16_t, float, f16_to_f32(x))
DEFINE_DECODER(decode_bf16, uint16_t, uint32_t, (uint32_t)x << 16)
DEFINE_DECODER(decode_e8m0, uint8_t, float, x == 255 ? NAN : ldexpf(1, x - 127))
DEFINE_DECODER(decode_bool, uint8_t, float, x != 0)
DEFINE_ENCODER(encode_f16, uint16_t, f32_to_f16(x))
DEFINE_ENCODER(encode_bf16, uint16_t, f32_to_bf16(x))
DEFINE_ENCODER(encode_f64, double, x)

#define DEFINE_NARROW(name, type) DEFINE_DECODER(decode_##name, type, float, x)
#define DEFINE_WIDEN(name, type) DEFINE_DECODER(widen_##name, type, double, x)
SMALL_INTEGERS(DEFINE_NARROW)
WIDE_INTEGERS(DEFINE_NARROW)
WIDE_INTEGERS(DEFINE_WIDEN)
DEFINE_NARROW(F64, double)

void fill_reference(struct kernels *k)
{
    FILL_SCALAR_KERNELS;
}
