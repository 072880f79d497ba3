/* f32 as text. Nine digits tell all f32 values apart, and f64 arithmetic finds them with 23 bits to spare. */
#include <math.h>

#include "convert/simd/simd.h"

enum { BATCH = 64, CELL_WORDS = F32_CELL_BYTES / sizeof(uint32_t), LEAST_POWER = -32 };

/* Enough to bring any f32, from 1e-45 to 3e38, to nine digits. */
static const double powers_of_ten[] = {
    1e-32, 1e-31, 1e-30, 1e-29, 1e-28, 1e-27, 1e-26, 1e-25, 1e-24, 1e-23, 1e-22, 1e-21, 1e-20, 1e-19, 1e-18,
    1e-17, 1e-16, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10, 1e-9,  1e-8,  1e-7,  1e-6,  1e-5,  1e-4,  1e-3,
    1e-2,  1e-1,  1e0,   1e1,   1e2,   1e3,   1e4,   1e5,   1e6,   1e7,   1e8,   1e9,   1e10,  1e11,  1e12,
    1e13,  1e14,  1e15,  1e16,  1e17,  1e18,  1e19,  1e20,  1e21,  1e22,  1e23,  1e24,  1e25,  1e26,  1e27,
    1e28,  1e29,  1e30,  1e31,  1e32,  1e33,  1e34,  1e35,  1e36,  1e37,  1e38,  1e39,  1e40,  1e41,  1e42,
    1e43,  1e44,  1e45,  1e46,  1e47,  1e48,  1e49,  1e50,  1e51,  1e52,  1e53,  1e54,
};

struct decimals {
    uint32_t digits[BATCH];
    int32_t exponents[BATCH]; /* of the first digit */
};

INLINE void find_decimals(struct decimals *out, const uint8_t *values)
{
    for (size_t i = 0; i < BATCH; i++) {
        const uint32_t bits = get_u32(values + i * sizeof bits) & INT32_MAX;
        /* NaN and Inf get the digits of the largest value, and are overwritten. */
        const double value = get_f32(&(uint32_t){min_u64(bits, 0x7F7FFFFF)});
        const int binary_exponent = bits ? (int)(get_u64(&value) >> 52) - 1023 : 0;
        /* 78913 / 2^18 is log10(2), so this is the decimal exponent or one less. */
        int exponent = binary_exponent * 78913 >> 18;
        exponent += value * powers_of_ten[8 - exponent - LEAST_POWER] >= 999999999.5;
        /* Adding 2^52 rounds to an integer, which is then the low bits. */
        out->digits[i] = get_u64(&(double){value * powers_of_ten[8 - exponent - LEAST_POWER] + 0x1p52});
        out->exponents[i] = exponent;
    }
}

/* Numbers below 10000, split into halves and then digits, with the first digit in the low byte. */
INLINE vu32 four_digits(vu32 numbers)
{
    const vu32 hundreds = numbers * 5243 >> 19, halves = hundreds | (numbers - 100 * hundreds) << 16;
    const vu32 tens = (halves * 103 >> 10) & 0x000F000F;
    return tens | (halves - 10 * tens) << 8 | 0x30303030;
}

INLINE void format_batch(char *restrict out, const uint8_t *restrict values)
{
    struct decimals decimals;
    find_decimals(&decimals, values);
    /* The four words of "-1.23456789e-01," */
    uint32_t words[CELL_WORDS][BATCH];
    for (size_t i = 0; i < BATCH; i += LANES) {
        const vi32 bits = load_i32(values + i * sizeof(float)), exponents = load_i32(decimals.exponents + i);
        const vu32 digits = (vu32)load_i32(decimals.digits + i), six = digits / 1000, two = six / 10000;
        const vu32 ends = four_digits(two * 100 + (vu32)max_i32(exponents, -exponents));
        const vi32 finite = abs_f32((vf32)bits)<INFINITY, nan = (bits & INT32_MAX)> 0x7F800000;
        const vi32 signs = ' ' + ((bits < 0) & ~nan & ('-' - ' '));
        const vu32 number[CELL_WORDS] = {
            (vu32)signs | (ends & 0xFF) << 8 | '.' << 16 | (ends & 0xFF00) << 16,
            four_digits(six - two * 10000),
            four_digits(digits - six * 1000) >> 8 | 'e' << 24,
            (vu32)('+' + ((exponents < 0) & ('-' - '+'))) | ends >> 16 << 8 | ',' << 24,
        };
        const vi32 spaces = splat_i32(0x20202020);
        const vi32 special[CELL_WORDS] = {
            spaces, spaces, 0x202020 | signs << 24,
            select_i32(nan, splat_i32((int32_t)get_u32("nan,")), splat_i32((int32_t)get_u32("inf,")))};
        UNROLL
        for (size_t word = 0; word < CELL_WORDS; word++)
            store_f32(words[word] + i, (vf32)select_i32(finite, (vi32)number[word], special[word]));
    }
    for (size_t i = 0; i < BATCH; i++) {
        UNROLL
        for (size_t word = 0; word < CELL_WORDS; word++)
            put_u32(out + i * F32_CELL_BYTES + word * sizeof(uint32_t), words[word][i]);
    }
}

static void format_f32(char *out, const uint8_t *values, size_t count)
{
    for (; count >= BATCH;
         count -= BATCH, out += (size_t)BATCH * F32_CELL_BYTES, values += BATCH * sizeof(float))
        format_batch(out, values);
    if (count) {
        uint8_t tail[BATCH * sizeof(float)] = {0};
        char cells[BATCH * F32_CELL_BYTES];
        format_batch(cells, memcpy(tail, values, count * sizeof(float)));
        memcpy(out, cells, count * F32_CELL_BYTES);
    }
}

KERNEL_FAMILY(digits)
{
    k->format_f32 = format_f32;
}
