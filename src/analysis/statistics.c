#include "analysis/statistics.h"

#include <float.h>
#include <math.h>

/* A part's survey starts as zero bytes, whose range would count as a value of zero. */
struct part_survey {
    struct survey survey;
    bool begun;
};

static void merge_count(uint64_t *count, uint64_t *first, uint64_t added, uint64_t added_first)
{
    *first = *count ? *first : added_first;
    *count += added;
}

static void merge_surveys(void *into, const void *from)
{
    struct part_survey *total = into;
    const struct survey *part = &((const struct part_survey *)from)->survey;
    struct census *census = &total->survey.census;
    merge_count(&census->nan, &total->survey.first_nan, part->census.nan, part->first_nan);
    merge_count(&census->inf, &total->survey.first_inf, part->census.inf, part->first_inf);
    merge_count(&census->f16_overflow, &total->survey.first_f16_overflow, part->census.f16_overflow,
                part->first_f16_overflow);
    census->zeros += part->census.zeros;
    census->min = total->begun ? fmin(census->min, part->census.min) : part->census.min;
    census->max = total->begun ? fmax(census->max, part->census.max) : part->census.max;
    total->begun = true;
}

/* The first value whose magnitude is in [low, high], or the first NaN for a `low` of NaN. */
static size_t find_first(enum dtype measured, const uint8_t *values, size_t count, double low, double high)
{
    size_t i = 0;
    for (; i + 1 < count; i++) {
        const double magnitude = fabs(measured_value(measured, values, i));
        if (isnan(low) ? isnan(magnitude) : magnitude >= low && magnitude <= high)
            break;
    }
    return i;
}

static const uint8_t *worse_halves(const struct stage *stage, struct stage_buffer *buffer)
{
    for (size_t i = 0; i < stage->count; i++) {
        const double real = fabs(measured_value(complex_half(stage->dtype), stage->bytes, 2 * i));
        const double imaginary = fabs(measured_value(complex_half(stage->dtype), stage->bytes, 2 * i + 1));
        put_f64(buffer->bytes + i * sizeof(double), isnan(real) || real > imaginary ? real : imaginary);
    }
    return buffer->bytes;
}

static void survey_stage(const void *context, const struct stage *stage, void *result)
{
    (void)context;
    struct stage_buffer buffer;
    const bool is_complex = dtypes[stage->dtype].class == CLASS_COMPLEX;
    const enum dtype measured = is_complex ? DT_F64 : measured_dtype(stage->dtype);
    const uint8_t *values =
        is_complex ? worse_halves(stage, &buffer) : stage_values(stage, measured, &buffer);
    const struct census *before = &((const struct part_survey *)result)->survey.census;
    struct survey found = {.census = measures_of(measured)->census(values, stage->count)};
    if (found.census.nan && !before->nan)
        found.first_nan = stage->first + find_first(measured, values, stage->count, NAN, NAN);
    if (found.census.inf && !before->inf)
        found.first_inf = stage->first + find_first(measured, values, stage->count, INFINITY, INFINITY);
    if (found.census.f16_overflow && !before->f16_overflow)
        found.first_f16_overflow =
            stage->first + find_first(measured, values, stage->count, F16_OVERFLOW, DBL_MAX);
    merge_surveys(result, &(struct part_survey){found, true});
}

bool survey_tensor(const struct tensor *tensor, const struct meter *meter, struct survey *out,
                   struct error *err)
{
    struct part_survey total = {0};
    const bool ok = sweep_run(
        &(struct sweep){{tensor}, survey_stage, merge_surveys, sizeof total, NULL, meter}, &total, err);
    *out = total.survey;
    return ok;
}

/* Values are measured as (value - origin) * scale. The origin keeps the digits of values that are far from
 * zero and near each other, and the scale keeps squares from overflow and underflow. */
struct frame {
    double origin, scale;
    double edges[HISTOGRAM_BINS];
    bool all_finite;
};

struct spread {
    double count, sum;
    double squares; /* of the deviations from the mean */
    uint64_t histogram[HISTOGRAM_BINS];
};

/* The pairwise update of Chan, Golub and LeVeque. */
static void add_moments(struct spread *total, double count, double sum, double squares)
{
    if (total->count > 0 && count > 0) {
        const double between = sum / count - total->sum / total->count;
        squares += between * between * (total->count * count / (total->count + count));
    }
    total->count += count;
    total->sum += sum;
    total->squares += squares;
}

static void merge_spreads(void *into, const void *from)
{
    struct spread *total = into;
    const struct spread *part = from;
    add_moments(total, part->count, part->sum, part->squares);
    for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++)
        total->histogram[bin] += part->histogram[bin];
}

/* `out` may be `values`. */
static size_t keep_finite(enum dtype measured, const uint8_t *values, size_t count, uint8_t *out)
{
    const size_t size = dtypes[measured].block_bytes;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(measured_value(measured, values, i)))
            memmove(out + size * kept++, values + size * i, size);
    return kept;
}

static void spread_stage(const void *context, const struct stage *stage, void *result)
{
    const struct frame *frame = context;
    struct spread *spread = result;
    struct stage_buffer buffer;
    const enum dtype measured = measured_dtype(stage->dtype);
    const struct measures *measures = measures_of(measured);
    const uint8_t *values = stage_values(stage, measured, &buffer);
    size_t count = stage->count;
    const struct census census = frame->all_finite ? (struct census){0} : measures->census(values, count);
    if (census.nan + census.inf) {
        count = keep_finite(measured, values, count, buffer.bytes);
        values = buffer.bytes;
    }
    if (count == 0)
        return;
    /* Around one of the values, the squares are at most count + 1 times those around the mean. */
    const double center = measured_value(measured, values, 0), n = (double)count;
    const struct deviations around = measures->deviations(values, count, center, frame->scale);
    add_moments(spread, n, around.sum + n * ((center - frame->origin) * frame->scale),
                fmax(around.squares - around.sum * around.sum / n, 0));
    measures->histogram(values, count, frame->edges, spread->histogram);
}

static struct frame frame_of(const struct census *census)
{
    enum { MAX_SHIFT = 1000 };
    int exponent;
    frexp(fmax(-census->min, census->max), &exponent);
    struct frame frame = {.origin = fmin(fmax(0, census->min), census->max),
                          .scale = ldexp(1, (int)fmin(fmax(-exponent, -MAX_SHIFT), MAX_SHIFT)),
                          .all_finite = census->nan + census->inf == 0};
    /* NumPy's edges, at half size where the range itself would overflow. */
    const double margin = census->min == census->max ? 0.5 : 0,
                 size = isinf(census->max - census->min) ? 0.5 : 1;
    const double low = (census->min - margin) * size, high = (census->max + margin) * size;
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
        frame.edges[bin] = (bin * ((high - low) / HISTOGRAM_BINS) + low) / size;
    return frame;
}

bool tensor_statistics(const struct tensor *tensor, struct statistics *out, struct error *err)
{
    struct survey survey;
    if (!survey_tensor(tensor, NULL, &survey, err))
        return false;
    *out =
        (struct statistics){survey.census, .finite = tensor->elems - survey.census.nan - survey.census.inf};
    if (out->finite == 0)
        return true;
    const struct frame frame = frame_of(&survey.census);
    struct spread total = {0};
    if (!sweep_run(&(struct sweep){{tensor}, spread_stage, merge_spreads, sizeof total, &frame, NULL}, &total,
                   err))
        return false;
    out->mean = frame.origin + total.sum / total.count / frame.scale;
    out->std = sqrt(total.squares / total.count) / frame.scale;
    memcpy(out->histogram, total.histogram, sizeof total.histogram);
    return true;
}
