#include "views/recipes/literal.h"

#include <errno.h>
#include <math.h>

#include "base/bytes.h"
#include "base/json.h"
#include "convert/convert.h"

/* Above this, a number with a point or an exponent may not be the integer that was typed. */
#define MAX_EXACT_REAL 0x1p53

struct encoder {
    enum dtype dtype;
    unsigned bits;
    float code_values[256]; /* for a float of at most 8 bits */
};

/* parse_json() gives NaN, the infinities and the largest integers as strings. */
static bool real_of(const json_t *value, double *out)
{
    char *end = NULL;
    const char *text = json_string_value(value);
    *out = text ? strtod(text, &end) : json_number_value(value);
    return text
               ? end > text && !*end && (isfinite(*out) ? fabs(*out) >= 0x1p63 : !strpbrk(text, "0123456789"))
               : json_is_number(value);
}

bool whole_number(const json_t *value, int64_t *out)
{
    const double real = json_real_value(value);
    if (real != floor(real) || fabs(real) > MAX_EXACT_REAL)
        return false;
    *out = json_is_real(value) ? (int64_t)real : json_integer_value(value);
    return json_is_number(value);
}

static bool integer_of(const json_t *value, bool *negative, uint64_t *bits)
{
    const char *text = json_string_value(value);
    *negative = json_number_value(value) < 0;
    if (text) {
        errno = 0;
        *bits = strtoull(text, NULL, 10);
        return !text[strspn(text, "0123456789")] && !errno && *bits > INT64_MAX;
    }
    return whole_number(value, (int64_t *)bits);
}

static bool encode_integer(const struct encoder *encoder, const json_t *value, uint64_t *code)
{
    const enum dtype_class class = dtypes[encoder->dtype].class;
    const uint64_t largest =
        class == CLASS_BOOL ? 1 : UINT64_MAX >> (64 - encoder->bits + (class == CLASS_SIGNED));
    bool negative;
    *code = json_is_true(value);
    if (json_is_boolean(value))
        return class == CLASS_BOOL;
    return integer_of(value, &negative, code) &&
           (negative ? class == CLASS_SIGNED && ~*code <= largest : *code <= largest);
}

static bool encode_small_float(const struct encoder *encoder, double real, uint64_t *code)
{
    double least = INFINITY;
    bool any_below = false, any_above = false;
    for (unsigned candidate = 0; candidate < 1U << encoder->bits; candidate++) {
        const double value = encoder->code_values[candidate], distance = fabs(value - real);
        if (isnan(real) ? isnan(value) : value == real && !signbit(value) == !signbit(real)) {
            *code = candidate;
            return true;
        }
        any_below |= isfinite(value) && value <= real;
        any_above |= isfinite(value) && value >= real;
        if (distance < least ||
            (distance == least && candidate % 2 == 0 && !signbit(value) == !signbit(real))) {
            least = distance;
            *code = candidate;
        }
    }
    return any_below && any_above;
}

/* An inexact result is made odd, so that rounding it again gives what one rounding would. */
static float round_to_odd(double real)
{
    const float near = (float)real;
    return near == real || get_u32(&near) & 1 ? near : nextafterf(near, real > near ? INFINITY : -INFINITY);
}

static bool encode_float(const struct encoder *encoder, const json_t *value, uint64_t *code)
{
    double real;
    if (!real_of(value, &real))
        return false;
    if (encoder->bits <= 8)
        return encode_small_float(encoder, real, code);
    if (encoder->bits == 64) {
        put_f64(code, real);
        return true;
    }
    float single = encoder->bits == 32 ? (float)real : round_to_odd(real);
    convert(encoder->dtype, (uint8_t *)code, DT_F32, (const uint8_t *)&single, 1);
    convert(DT_F32, (uint8_t *)&single, encoder->dtype, (const uint8_t *)code, 1);
    return isfinite(single) || !isfinite(real);
}

static bool encode_at(const struct encoder *encoder, const json_t *value, size_t index, uint8_t *out)
{
    uint64_t code = 0;
    if (!(dtypes[encoder->dtype].class == CLASS_FLOAT ? encode_float : encode_integer)(encoder, value, &code))
        return false;
    const size_t first_bit = index * encoder->bits;
    code <<= first_bit % 8;
    for (size_t byte = first_bit / 8; byte * 8 < first_bit + encoder->bits; byte++, code >>= 8)
        out[byte] |= (uint8_t)code;
    return true;
}

/* A number, or [real, imaginary]. */
static bool encode_complex(const struct encoder *half, const json_t *value, size_t index, uint8_t *out)
{
    return json_array_size(value) == 2 ? encode_at(half, json_array_get(value, 0), 2 * index, out) &&
                                             encode_at(half, json_array_get(value, 1), 2 * index + 1, out)
                                       : encode_at(half, value, 2 * index, out);
}

static bool refuse_value(const json_t *value, enum dtype dtype, struct error *err)
{
    char text[64] = {0};
    json_dumpb(value, text, sizeof text - 1, JSON_OUTPUT | JSON_REAL_PRECISION(15));
    return fail(err, ERR_USAGE, "%s cannot hold the value %s", dtypes[dtype].name, text);
}

bool encode_literals(const json_t *values, enum dtype dtype, uint8_t *out, struct error *err)
{
    struct encoder encoder = {.dtype = dtype == DT_C64 ? DT_F32 : dtype == DT_C128 ? DT_F64 : dtype};
    const struct dtype_info *info = &dtypes[encoder.dtype];
    encoder.bits = 8 * info->block_bytes / info->block_elems;
    for (uint32_t code = 0; info->class == CLASS_FLOAT && encoder.bits <= 8 && code < 1U << encoder.bits;
         code++)
        convert(DT_F32, (uint8_t *)&encoder.code_values[code], dtype, (const uint8_t *)&code, 1);
    for (size_t i = 0; i < json_array_size(values); i++)
        if (!(encoder.dtype == dtype ? encode_at : encode_complex)(&encoder, json_array_get(values, i), i,
                                                                   out))
            return refuse_value(json_array_get(values, i), dtype, err);
    return true;
}
