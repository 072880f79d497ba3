/* Each kernel against a plain loop, and each level against the portable one, bit for bit. */
#include <math.h>

#include "base/bytes.h"
#include "kernels/levels.h"

enum { MAX_COUNT = 1100, ROUNDS = 300 };

/* The same values as doubles, and as f32 or f64 at an odd address. */
struct sample {
    size_t count;
    bool wide;
    double values[MAX_COUNT];
    uint8_t bytes[1 + MAX_COUNT * sizeof(double)];
};

static double random_value(uint64_t *seed)
{
    return (double)(int64_t)next_random(seed) * 0x1p-63;
}

/* Every fourth value is one of `planted`, if there are any. */
static void draw(struct sample *sample, int round, const double *planted, size_t choices, uint64_t *seed)
{
    sample->count = round < ROUNDS / 2 ? round / 2 : round * 977 % MAX_COUNT;
    sample->wide = round % 2;
    for (size_t i = 0; i < sample->count; i++) {
        const double value =
            choices && next_random(seed) % 4 == 0 ? planted[next_random(seed) % choices] : random_value(seed);
        sample->values[i] = sample->wide ? value : (float)value;
        if (sample->wide)
            put_f64(sample->bytes + 1 + i * sizeof(double), value);
        else
            put_f32(sample->bytes + 1 + i * sizeof(float), (float)value);
    }
}

static const struct measures *measures_for(const struct sample *sample)
{
    return sample->wide ? &kernels.measure_f64 : &kernels.measure_f32;
}

static void assert_near(double got, double want)
{
    assert_true(fabs(got - want) <= 1e-12 * (1 + fabs(want)));
}

TEST(census_counts_each_kind)
{
    static const double planted[] = {NAN,    0,     -0.0,     65519.99,  -1e-44,
                                     -65520, 65520, INFINITY, -INFINITY, 3e38};
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        struct sample sample;
        draw(&sample, round, planted, round % (COUNT_OF(planted) + 1), &seed);
        struct census want = {.min = INFINITY, .max = -INFINITY};
        for (size_t i = 0; i < sample.count; i++) {
            const double value = sample.values[i];
            want.nan += isnan(value) != 0;
            want.inf += isinf(value) != 0;
            want.zeros += value == 0;
            if (isfinite(value)) {
                want.f16_overflow += fabs(value) >= 65520;
                want.min = fmin(want.min, value) + 0.0;
                want.max = fmax(want.max, value) + 0.0;
            }
        }
        FOR_EACH_LEVEL (level) {
            const struct census got = measures_for(&sample)->census(sample.bytes + 1, sample.count);
            assert_memory_equal(&got, &want, sizeof want);
        }
    }
}

TEST(deviations_are_the_same_at_every_level)
{
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        struct sample sample;
        draw(&sample, round, NULL, 0, &seed);
        struct deviations want = {0}, first = {0};
        for (size_t i = 0; i < sample.count; i++) {
            want.sum += (sample.values[i] - 0.3) * 4;
            want.squares += pow((sample.values[i] - 0.3) * 4, 2);
        }
        FOR_EACH_LEVEL (level) {
            const struct deviations got =
                measures_for(&sample)->deviations(sample.bytes + 1, sample.count, 0.3, 4);
            first = level == SIMD_PORTABLE ? got : first;
            assert_memory_equal(&got, &first, sizeof first);
        }
        assert_near(first.sum, want.sum);
        assert_near(first.squares, want.squares);
    }
}

TEST(histogram_is_exact_at_the_edges)
{
    uint64_t seed = 3;
    for (int round = 0; round < ROUNDS; round++) {
        /* With a wide step nearly all values share a bin, which fills its counters fastest. */
        double edges[HISTOGRAM_BINS];
        for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
            edges[bin] = bin * (round % 3 ? 0.0623 : 7) - 1;
        struct sample sample;
        draw(&sample, round, edges, round % 3 ? HISTOGRAM_BINS : 0, &seed);
        uint64_t want[HISTOGRAM_BINS] = {5};
        for (size_t i = 0; i < sample.count; i++) {
            size_t bin = HISTOGRAM_BINS - 1;
            while (bin && sample.values[i] < edges[bin])
                bin--;
            want[bin]++;
        }
        FOR_EACH_LEVEL (level) {
            uint64_t got[HISTOGRAM_BINS] = {5};
            measures_for(&sample)->histogram(sample.bytes + 1, sample.count, edges, got);
            assert_memory_equal(got, want, sizeof want);
        }
    }
}

TEST(distance_is_the_same_at_every_level)
{
    const struct tolerance tolerance = {0.25, 0.5};
    uint64_t seed = 4;
    for (int round = 0; round < ROUNDS; round++) {
        struct sample a, b;
        draw(&a, round, (double[]){0, NAN, INFINITY, -INFINITY}, 1 + round % 7 / 2, &seed);
        draw(&b, round, (double[]){0.25, INFINITY, NAN}, 1 + round % 3, &seed);
        struct distance want = {0}, first = {0};
        for (size_t i = 0; i < a.count; i++) {
            if (!isfinite(a.values[i]) || !isfinite(b.values[i])) {
                const bool equal = a.values[i] == b.values[i] || (isnan(a.values[i]) && isnan(b.values[i]));
                want.changed += !equal;
                want.non_finite += !equal;
                continue;
            }
            const double error = fabs(b.values[i] - a.values[i]);
            want.changed += error > 0.25 + 0.5 * fabs(a.values[i]);
            want.largest = fmax(want.largest, error);
            want.error_squares += error * error;
            want.a_squares += a.values[i] * a.values[i];
        }
        FOR_EACH_LEVEL (level) {
            const struct distance got =
                measures_for(&a)->distance(a.bytes + 1, b.bytes + 1, a.count, tolerance);
            first = level == SIMD_PORTABLE ? got : first;
            assert_memory_equal(&got, &first, sizeof first);
        }
        assert_int_equal(first.changed, want.changed);
        assert_int_equal(first.non_finite, want.non_finite);
        assert_true(first.largest == want.largest);
        assert_near(first.error_squares, want.error_squares);
        assert_near(first.a_squares, want.a_squares);
    }
}

TEST(cells_keep_their_most_extreme_value)
{
    static const double planted[] = {0, -0.0, -3e38, INFINITY, -INFINITY, NAN};
    uint64_t seed = 5;
    for (int round = 0; round < ROUNDS; round++) {
        struct sample sample;
        draw(&sample, round, planted, round % (COUNT_OF(planted) + 1), &seed);
        const size_t run = round % 3 ? 1 + next_random(&seed) % 70 : 1, skip = next_random(&seed) % run;
        extreme before[MAX_COUNT + 1], want[MAX_COUNT + 1], got[MAX_COUNT + 1];
        for (size_t i = 0; i < COUNT_OF(before); i++)
            want[i] = before[i] = i % 5 ? 0 : next_random(&seed);
        for (size_t i = 0; i < sample.count; i++) {
            const uint32_t bits =
                sample.wide ? get_u64(&sample.values[i]) >> 32 : get_u32(&(float){(float)sample.values[i]});
            want[(skip + i) / run] = max_u64(want[(skip + i) / run], bits << 1 | bits >> 31);
        }
        FOR_EACH_LEVEL (level) {
            measures_for(&sample)->raise_cells(memcpy(got, before, sizeof got), sample.bytes + 1,
                                               sample.count, skip, run);
            assert_memory_equal(got, want, sizeof want);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(census_counts_each_kind),
        cmocka_unit_test(deviations_are_the_same_at_every_level),
        cmocka_unit_test(histogram_is_exact_at_the_edges),
        cmocka_unit_test(distance_is_the_same_at_every_level),
        cmocka_unit_test(cells_keep_their_most_extreme_value),
    };
    print_levels();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
