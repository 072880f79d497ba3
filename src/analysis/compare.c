#include "analysis/compare.h"

#include <math.h>

/* An L2 norm as scale * sqrt(squares), which neither overflows nor underflows. */
struct norm {
    double scale, squares;
};

struct tally {
    uint64_t changed, non_finite;
    double largest;
    struct norm error, a;
};

static void add_norm(struct norm *total, struct norm added)
{
    const struct norm large = added.scale > total->scale ? added : *total,
                      small = added.scale > total->scale ? *total : added;
    const double ratio = small.scale == large.scale ? 1 : small.scale / large.scale;
    *total = (struct norm){large.scale, large.squares + small.squares * ratio * ratio};
}

static void merge_tallies(void *into, const void *from)
{
    struct tally *total = into;
    const struct tally *part = from;
    total->changed += part->changed;
    total->non_finite += part->non_finite;
    total->largest = fmax(total->largest, part->largest);
    add_norm(&total->error, part->error);
    add_norm(&total->a, part->a);
}

/* Any element, exactly. `rest` is what f64 rounds off a 64-bit integer. */
struct number {
    double real, rest, imaginary;
};

/* A complex stage has no `values`. */
static struct number number_at(const struct stage *stage, enum dtype measured, const uint8_t *values,
                               size_t i)
{
    if (!values)
        return (struct number){measured_value(complex_half(stage->dtype), stage->bytes, 2 * i), 0,
                               measured_value(complex_half(stage->dtype), stage->bytes, 2 * i + 1)};
    const double real = measured_value(measured, values, i);
    if (stage->dtype != DT_I64 && stage->dtype != DT_U64)
        return (struct number){real, 0, 0};
    const uint64_t bits = get_u64(stage->bytes + i * sizeof bits);
    const __int128 exact = stage->dtype == DT_I64 ? (__int128)(int64_t)bits : (__int128)bits;
    return (struct number){real, (double)(exact - (__int128)real), 0};
}

static bool is_nan(struct number number)
{
    return isnan(number.real) || isnan(number.imaginary);
}

static double magnitude(double real, double imaginary)
{
    return imaginary == 0 ? fabs(real) : hypot(real, imaginary);
}

static void add_pair(struct tally *tally, struct number a, struct number b, struct tolerance tolerance)
{
    if (isfinite(a.real) && isfinite(a.imaginary) && isfinite(b.real) && isfinite(b.imaginary)) {
        const double error = magnitude((b.real - a.real) + (b.rest - a.rest), b.imaginary - a.imaginary);
        const double size = magnitude(a.real, a.imaginary);
        const bool changed = error > tolerance.absolute + tolerance.relative * size;
        merge_tallies(tally, &(struct tally){changed, 0, error, {error, 1}, {size, 1}});
    } else if (!(is_nan(a) && is_nan(b)) && !(a.real == b.real && a.imaginary == b.imaginary)) {
        tally->changed++;
        tally->non_finite++;
    }
}

static bool has_dtype(const struct stage *stages, enum dtype dtype)
{
    return stages[0].dtype == dtype || stages[1].dtype == dtype;
}

/* False after integers that f64 may have rounded, or squares that left its range. */
static bool can_trust(struct distance distance, const struct stage *stages)
{
    if (!isfinite(distance.error_squares + distance.a_squares))
        return false;
    if ((has_dtype(stages, DT_I64) || has_dtype(stages, DT_U64)) &&
        sqrt(distance.a_squares) + distance.largest >= 0x1p52)
        return false;
    return !has_dtype(stages, DT_F64) ||
           (distance.a_squares > 0x1p-800 && (distance.largest == 0 || distance.largest > 0x1p-400));
}

static void compare_stage(const void *context, const struct stage *stages, void *tally)
{
    const struct tolerance *tolerance = context;
    const enum dtype measured =
        measured_dtype(stages[0].dtype) == DT_F64 ? DT_F64 : measured_dtype(stages[1].dtype);
    struct stage_buffer buffers[2];
    const uint8_t *values[2] = {0};
    for (size_t side = 0; side < 2; side++)
        if (dtypes[stages[side].dtype].class != CLASS_COMPLEX)
            values[side] = stage_values(&stages[side], measured, &buffers[side]);
    if (values[0] && values[1]) {
        const struct distance distance =
            measures_of(measured)->distance(values[0], values[1], stages->count, *tolerance);
        if (can_trust(distance, stages)) {
            const struct norm error = {sqrt(distance.error_squares), 1}, a = {sqrt(distance.a_squares), 1};
            merge_tallies(tally,
                          &(struct tally){distance.changed, distance.non_finite, distance.largest, error, a});
            return;
        }
    }
    for (size_t i = 0; i < stages->count; i++)
        add_pair(tally, number_at(&stages[0], measured, values[0], i),
                 number_at(&stages[1], measured, values[1], i), *tolerance);
}

static bool holds_integers(const struct tensor *tensor)
{
    return !dtype_is_real(tensor->dtype) && dtypes[tensor->dtype].class != CLASS_COMPLEX;
}

bool compare_tensors(const struct tensor *a, const struct tensor *b, struct tolerance tolerance,
                     const struct meter *meter, struct comparison *out, struct error *err)
{
    if (holds_integers(a) && holds_integers(b))
        tolerance = (struct tolerance){0};
    struct tally total = {0};
    if (!sweep_run(&(struct sweep){{a, b}, compare_stage, merge_tallies, sizeof total, &tolerance, meter},
                   &total, err))
        return false;
    *out = (struct comparison){total.changed, total.non_finite, total.largest, 0};
    if (total.largest > 0)
        out->rel_l2 = total.error.scale / total.a.scale * sqrt(total.error.squares / total.a.squares);
    return true;
}
