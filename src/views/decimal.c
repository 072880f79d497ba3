#include "views/decimal.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/bytes.h"

typedef unsigned __int128 uint128;

#define E8 UINT64_C(100000000)

/* Enough to bring any f64, from 5e-324 to 2e308, to 17 digits. */
enum { MAX_POWER = 341, POWER_BITS = 124 };

/* 10^n as mantissa * 2^exponent. Exact from 10^0 to 10^53, which is where ties can be; the rest are off by
 * less than 2^-114, and reading a value back needs only 2^-58. */
static struct power {
    uint128 mantissa; /* of POWER_BITS bits */
    int exponent;
} powers[2 * MAX_POWER + 1];

static struct power normalised(uint128 mantissa, int exponent)
{
    for (; mantissa >> POWER_BITS; mantissa >>= 1)
        exponent++;
    return (struct power){mantissa, exponent};
}

static void fill_powers(void)
{
    struct power *one = &powers[MAX_POWER];
    *one = (struct power){(uint128)1 << (POWER_BITS - 1), 1 - POWER_BITS};
    for (int n = 0; n < MAX_POWER; n++) {
        one[n + 1] = normalised(one[n].mantissa * 10, one[n].exponent);
        one[-n - 1] = normalised((one[-n].mantissa << 4) / 10, one[-n].exponent - 4);
    }
}

/* mantissa * 2^exponent * 10^n, which is below 2^58, rounded to nearest even. */
static inline uint64_t scale(uint64_t mantissa, int exponent, int n)
{
    const struct power *power = &powers[MAX_POWER + n];
    const uint128 low = (uint128)mantissa * (uint64_t)power->mantissa;
    const uint128 product = (uint128)mantissa * (uint64_t)(power->mantissa >> 64) + (low >> 64);
    const uint64_t high = product >> 64;
    const int shift = -(exponent + power->exponent) - 128;
    const uint64_t rounds_tie_up = (high >> shift & 1) | (((uint64_t)product | (uint64_t)low) != 0);
    return (high + ((uint64_t)1 << (shift - 1)) - 1 + rounds_tie_up) >> shift;
}

struct decimal {
    uint64_t digits;
    int exponent; /* of the first digit */
};

/* The magnitude as 17 digits, which mean nothing for NaN and Inf. */
static inline struct decimal to_decimal(double value)
{
    const uint64_t bits = get_u64(&value), biased = bits >> 52 & 0x7FF;
    uint64_t mantissa = (bits & (((uint64_t)1 << 52) - 1)) | (uint64_t)(biased != 0) << 52;
    if (mantissa == 0)
        return (struct decimal){0, 0};
    const int spare = __builtin_clzll(mantissa), exponent = (int)max_u64(biased, 1) - 1075 - spare;
    mantissa <<= spare;
    /* 78913 / 2^18 is log10(2), so this is the decimal exponent or one less. */
    const int guess = (exponent + 63) * 78913 >> 18;
    const struct power *next = &powers[MAX_POWER + guess + 1];
    /* No branch here, because no predictor could learn it. */
    const int first = guess + ((exponent + 64 == next->exponent + POWER_BITS) &
                               (mantissa > (uint64_t)(next->mantissa >> (POWER_BITS - 64))));
    const uint64_t digits = scale(mantissa, exponent, 16 - first);
    /* The value is a power of ten, or rounds up to one. */
    if (__builtin_expect(digits == 10 * E8 * E8, false))
        return (struct decimal){E8 * E8, first + 1};
    return (struct decimal){digits, first};
}

/* Splits a number below 10^8 into halves, quarters and digits, each step in all fields of one word. */
static inline void put_eight_digits(char *out, uint32_t number)
{
    const uint64_t halves = number / 10000 | (uint64_t)(number % 10000) << 32;
    const uint64_t hundreds = (halves * 10486 >> 20) & 0x0000007F0000007F;
    const uint64_t quarters = hundreds | (halves - 100 * hundreds) << 16;
    const uint64_t tens = (quarters * 103 >> 10) & 0x000F000F000F000F;
    put_u64(out, tens | (quarters - 10 * tens) << 8 | 0x3030303030303030);
}

static void format_f64(char *out, double value, struct decimal decimal)
{
    if (!isfinite(value)) {
        memset(out, ' ', F64_WIDTH);
        put_u32(out + F64_WIDTH - 4, get_u32(isnan(value) ? " nan" : value < 0 ? "-inf" : " inf"));
        return;
    }
    const unsigned exponent = abs(decimal.exponent);
    out[0] = " -"[get_u64(&value) >> 63];
    out[1] = (char)('0' + decimal.digits / (E8 * E8));
    out[2] = '.';
    put_eight_digits(out + 3, decimal.digits / E8 % E8);
    put_eight_digits(out + 11, decimal.digits % E8);
    out[19] = 'e';
    out[20] = "+-"[decimal.exponent < 0];
    out[21] = (char)('0' + exponent / 100);
    out[22] = (char)('0' + exponent / 10 % 10);
    out[23] = (char)('0' + exponent % 10);
}

void format_f64s(char *out, size_t pitch, const uint8_t *values, size_t count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_powers);
    /* In two short loops, the CPU overlaps the multiplications of more values than in one long one. */
    enum { BATCH = 64 };
    struct decimal decimals[BATCH];
    for (size_t done = 0; done < count; done += BATCH) {
        const size_t end = min_u64(done + BATCH, count);
        for (size_t i = done; i < end; i++)
            decimals[i - done] = to_decimal(get_f64(values + i * sizeof(double)));
        for (size_t i = done; i < end; i++)
            format_f64(out + i * pitch, get_f64(values + i * sizeof(double)), decimals[i - done]);
    }
}

void format_integer(char *out, size_t width, uint64_t magnitude, bool negative)
{
    char *start = out + width;
    memset(out, ' ', width);
    do
        *--start = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (negative)
        start[-1] = '-';
}
