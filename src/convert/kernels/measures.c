/* Counts, sums, histograms and extremes of f32 and f64 values. measures.h says what each gives. */
#include <math.h>

#include "convert/simd/simd.h"

/* One register of f64. Element i always goes to partial sum i % SUMS, however many registers those take. */
enum { WIDE_LANES = LANES / 2, SUMS = 16, SUM_VECTORS = SUMS / WIDE_LANES };
typedef double vf64 __attribute__((vector_size(sizeof(vf32))));
typedef int64_t vi64 __attribute__((vector_size(sizeof(vf32))));

INLINE vf64 select_f64(vi64 mask, vf64 yes, vf64 no)
{
    return (vf64)((mask & (vi64)yes) | (~mask & (vi64)no));
}

INLINE vf64 min_f64(vf64 a, vf64 b)
{
    return select_f64((vi64)(a < b), a, b);
}

INLINE vf64 max_f64(vf64 a, vf64 b)
{
    return select_f64((vi64)(a > b), a, b);
}

INLINE vf64 abs_f64(vf64 values)
{
    return (vf64)((vi64)values & INT64_MAX);
}

INLINE double value_at(const uint8_t *values, size_t index, size_t size)
{
    return size == sizeof(double) ? get_f64(values + index * size) : get_f32(values + index * size);
}

INLINE vf64 load_wide(const uint8_t *values, size_t index, size_t size)
{
    vf64 wide;
    UNROLL
    for (size_t lane = 0; lane < WIDE_LANES; lane++)
        wide[lane] = value_at(values, index + lane, size);
    return wide;
}

INLINE double add_up(const vf64 *sums)
{
    double total = 0;
    UNROLL
    for (size_t i = 0; i < SUMS; i++)
        total += sums[i / WIDE_LANES][i % WIDE_LANES];
    return total;
}

/* Nearly all values are small, so the first try leaves out what only large ones need. The tail is padded with
 * NaN, which counts as nothing else. */
#define DEFINE_CENSUS(type, vector, mask)                                                           \
    struct tally_##type {                                                                           \
        mask nan, inf, zeros, large;                                                                \
        vector min, max;                                                                            \
    };                                                                                              \
    INLINE void tally_##type(struct tally_##type *tally, vector values, bool with_large)            \
    {                                                                                               \
        tally->nan -= (mask)(values != values);                                                     \
        tally->zeros -= (mask)(values == 0);                                                        \
        if (with_large) {                                                                           \
            const mask inf = (mask)(abs_##type(values) == INFINITY);                                \
            tally->inf -= inf;                                                                      \
            tally->large -= (mask)(abs_##type(values) >= F16_OVERFLOW);                             \
            values = (vector)((mask)values | inf);                                                  \
        }                                                                                           \
        tally->min = min_##type(values, tally->min);                                                \
        tally->max = max_##type(values, tally->max);                                                \
    }                                                                                               \
    INLINE struct census try_census_##type(const uint8_t *values, size_t count, bool with_large)    \
    {                                                                                               \
        struct tally_##type tally = {.min = (vector){0} + INFINITY, .max = (vector){0} - INFINITY}; \
        const size_t size = sizeof tally.min[0], lanes = sizeof(vector) / size;                     \
        for (; count >= lanes; count -= lanes, values += sizeof(vector))                            \
            tally_##type(&tally, (vector)load_i32(values), with_large);                             \
        vector tail = (vector){0} + NAN;                                                            \
        memcpy(&tail, values, count *size);                                                         \
        tally_##type(&tally, tail, with_large);                                                     \
        const struct tally_##type all = tally;                                                      \
        struct census census = {.nan = count - lanes, .min = INFINITY, .max = -INFINITY};           \
        UNROLL                                                                                      \
        for (size_t i = 0; i < lanes; i++) {                                                        \
            census.nan += all.nan[i];                                                               \
            census.inf += all.inf[i];                                                               \
            census.zeros += all.zeros[i];                                                           \
            census.f16_overflow += all.large[i] - all.inf[i];                                       \
            census.min = all.min[i] < census.min ? all.min[i] : census.min;                         \
            census.max = all.max[i] > census.max ? all.max[i] : census.max;                         \
        }                                                                                           \
        return census;                                                                              \
    }                                                                                               \
    static struct census census_##type(const uint8_t *values, size_t count)                         \
    {                                                                                               \
        struct census census = try_census_##type(values, count, false);                             \
        if (census.min <= -F16_OVERFLOW || census.max >= F16_OVERFLOW)                              \
            census = try_census_##type(values, count, true);                                        \
        /* Which zero wins depends on the lanes. Adding 0 turns -0 into 0. */                       \
        census.min += 0.0;                                                                          \
        census.max += 0.0;                                                                          \
        return census;                                                                              \
    }
DEFINE_CENSUS(f32, vf32, vi32)
DEFINE_CENSUS(f64, vf64, vi64)

INLINE struct deviations deviations(const uint8_t *values, size_t count, double center, double scale,
                                    size_t size)
{
    vf64 sums[SUM_VECTORS] = {0}, squares[SUM_VECTORS] = {0};
    size_t done = 0;
    for (; done + SUMS <= count; done += SUMS) {
        UNROLL
        for (size_t i = 0; i < SUM_VECTORS; i++) {
            const vf64 deviation = load_wide(values, done + i * WIDE_LANES, size) * scale - center * scale;
            sums[i] += deviation;
            squares[i] += deviation * deviation;
        }
    }
    struct deviations total = {add_up(sums), add_up(squares)};
    for (; done < count; done++) {
        const double deviation = value_at(values, done, size) * scale - center * scale;
        total.sum += deviation;
        total.squares += deviation * deviation;
    }
    return total;
}

struct distance_sums {
    vf64 error_squares[SUM_VECTORS], a_squares[SUM_VECTORS], largest;
    vi64 changed, non_finite;
};

INLINE void add_distances(struct distance_sums *sums, const uint8_t *a, const uint8_t *b,
                          struct tolerance tolerance, size_t size, bool with_non_finite)
{
    vf64 largest = {0};
    UNROLL
    for (size_t i = 0; i < SUM_VECTORS; i++) {
        vf64 from = load_wide(a, i * WIDE_LANES, size), to = load_wide(b, i * WIDE_LANES, size);
        if (with_non_finite) {
            const vi64 finite = (vi64)(abs_f64(from) < INFINITY) & (vi64)(abs_f64(to) < INFINITY);
            const vi64 not_both_nan = (vi64)(abs_f64(from) <= INFINITY) | (vi64)(abs_f64(to) <= INFINITY);
            sums->non_finite -= ~finite & not_both_nan & (vi64)(from != to);
            from = (vf64)((vi64)from & finite);
            to = (vf64)((vi64)to & finite);
        }
        const vf64 error = abs_f64(to - from);
        sums->changed -= (vi64)(error > tolerance.absolute + tolerance.relative * abs_f64(from));
        sums->error_squares[i] += error * error;
        sums->a_squares[i] += from * from;
        largest = i ? max_f64(error, largest) : error;
    }
    sums->largest = max_f64(largest, sums->largest);
}

INLINE struct distance try_distance(const uint8_t *a, const uint8_t *b, size_t count,
                                    struct tolerance tolerance, size_t size, bool with_non_finite)
{
    struct distance_sums sums = {0};
    for (; count >= SUMS; count -= SUMS, a += SUMS * size, b += SUMS * size)
        add_distances(&sums, a, b, tolerance, size, with_non_finite);
    if (count) {
        uint8_t tails[2][SUMS * sizeof(double)] = {0};
        add_distances(&sums, memcpy(tails[0], a, count * size), memcpy(tails[1], b, count * size), tolerance,
                      size, with_non_finite);
    }
    struct distance total = {.error_squares = add_up(sums.error_squares),
                             .a_squares = add_up(sums.a_squares)};
    UNROLL
    for (size_t i = 0; i < WIDE_LANES; i++) {
        total.changed += sums.changed[i] + sums.non_finite[i];
        total.non_finite += sums.non_finite[i];
        total.largest = sums.largest[i] > total.largest ? sums.largest[i] : total.largest;
    }
    return total;
}

/* As with the census, the first try leaves out what few values need. */
INLINE struct distance distance(const uint8_t *a, const uint8_t *b, size_t count, struct tolerance tolerance,
                                size_t size)
{
    const struct distance first = try_distance(a, b, count, tolerance, size, false);
    return isfinite(first.error_squares) ? first : try_distance(a, b, count, tolerance, size, true);
}

INLINE void histogram_one_by_one(const uint8_t *values, size_t count, const double *edges, uint64_t *bins,
                                 size_t size)
{
    for (size_t i = 0; i < count; i++) {
        const double value = value_at(values, i, size);
        size_t bin = 0;
        UNROLL
        for (size_t step = HISTOGRAM_BINS / 2; step; step /= 2)
            bin += step & -(size_t)(value >= edges[bin + step]);
        bins[bin]++;
    }
}

/* A binary search in each lane. Row r holds the edges that step r may ask for, rounded up to f32. */
enum { SEARCH_STEPS = 5 };
struct search_tree {
    float rows[SEARCH_STEPS][HISTOGRAM_BINS / 2];
};

static struct search_tree plant_tree(const double *edges)
{
    struct search_tree tree = {0};
    for (size_t row = 0; row < SEARCH_STEPS; row++) {
        for (size_t i = 0; i < (size_t)1 << row; i++) {
            const double edge = edges[(2 * i + 1) << (SEARCH_STEPS - 1 - row)];
            const float nearest = (float)edge;
            tree.rows[row][i] = nearest < edge ? nextafterf(nearest, INFINITY) : nearest;
        }
    }
    return tree;
}

/* Each step of a search waits for the last, so several go side by side. */
enum { SEARCHES = 5, SEARCHED_VALUES = SEARCHES * LANES };

INLINE void count_in_nibbles(vu32 *nibbles, const struct search_tree *tree, const uint8_t *values)
{
    vi32 bins[SEARCHES] = {0};
    UNROLL
    for (size_t row = 0; row < SEARCH_STEPS; row++) {
        UNROLL
        for (size_t i = 0; i < SEARCHES; i++) {
            const vf32 edges = row ? lookup16(tree->rows[row], bins[i]) : splat_f32(tree->rows[0][0]);
            bins[i] += bins[i] - (load_f32(values + i * sizeof(vf32)) >= edges);
        }
    }
    UNROLL
    for (size_t i = 0; i < SEARCHES; i++) {
        const vu32 bits = (vu32)splat_i32(1) << (vu32)bins[i];
        UNROLL
        for (int bit = 0; bit < 4; bit++)
            nibbles[bit] += bits >> bit & 0x11111111;
    }
}

/* Each lane counts in 32 nibbles, which are emptied before they can pass 15. */
static void histogram_f32(const uint8_t *values, size_t count, const double *edges, uint64_t *bins)
{
    const struct search_tree tree = plant_tree(edges);
    vu32 totals[HISTOGRAM_BINS] = {0};
    while (count >= SEARCHED_VALUES) {
        vu32 nibbles[4] = {0};
        for (int round = 0; round < 15 / SEARCHES && count >= SEARCHED_VALUES; round++) {
            count_in_nibbles(nibbles, &tree, values);
            count -= SEARCHED_VALUES;
            values += SEARCHED_VALUES * sizeof(float);
        }
        UNROLL
        for (int nibble = 0; nibble < 8; nibble++) {
            UNROLL
            for (int i = 0; i < 4; i++)
                totals[4 * nibble + i] += nibbles[i] >> 4 * nibble & 15;
        }
    }
    for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
        uint32_t total = 0;
        for (size_t lane = 0; lane < LANES; lane++)
            total += totals[bin][lane];
        bins[bin] += total;
    }
    histogram_one_by_one(values, count, edges, bins, sizeof(float));
}

static void histogram_f64(const uint8_t *values, size_t count, const double *edges, uint64_t *bins)
{
    histogram_one_by_one(values, count, edges, bins, sizeof(double));
}

INLINE extreme extreme_at(const uint8_t *values, size_t index, size_t size)
{
    const uint32_t bits = get_u32(values + (index + 1) * size - sizeof bits);
    return bits << 1 | bits >> 31;
}

INLINE vu32 raise_lanes(vu32 most, const uint8_t *values, size_t index, size_t size)
{
    vu32 next = (vu32)load_i32(values + index * size);
    next = next << 1 | next >> 31;
    for (size_t lane = 0; size == sizeof(double) && lane < LANES; lane++)
        next[lane] = extreme_at(values, index + lane, size);
    return (vu32)select_i32((vi32)(next > most), (vi32)next, (vi32)most);
}

INLINE void raise_cells(extreme *cells, const uint8_t *values, size_t count, size_t skip, size_t run,
                        size_t size)
{
    size_t i = 0;
    for (; run == 1 && i + LANES <= count; i += LANES, cells += LANES)
        store_f32(cells, (vf32)raise_lanes((vu32)load_i32(cells), values, i, size));
    for (size_t left = run - skip; i < count; left = run, cells++) {
        const size_t end = min_u64(i + left, count);
        extreme most = *cells;
        if (i + LANES <= end) {
            vu32 lanes = raise_lanes((vu32){0}, values, end - LANES, size);
            for (; i + LANES < end; i += LANES)
                lanes = raise_lanes(lanes, values, i, size);
            for (size_t lane = 0; lane < LANES; lane++)
                most = lanes[lane] > most ? lanes[lane] : most;
            i = end;
        }
        for (; i < end; i++)
            most = max_u64(most, extreme_at(values, i, size));
        *cells = most;
    }
}

#define DEFINE_FOR_SIZE(type, size)                                                                  \
    static struct deviations deviations_##type(const uint8_t *values, size_t count, double center,   \
                                               double scale)                                         \
    {                                                                                                \
        return deviations(values, count, center, scale, size);                                       \
    }                                                                                                \
    static struct distance distance_##type(const uint8_t *a, const uint8_t *b, size_t count,         \
                                           struct tolerance tolerance)                               \
    {                                                                                                \
        return distance(a, b, count, tolerance, size);                                               \
    }                                                                                                \
    static void raise_cells_##type(extreme *cells, const uint8_t *values, size_t count, size_t skip, \
                                   size_t run)                                                       \
    {                                                                                                \
        raise_cells(cells, values, count, skip, run, size);                                          \
    }
DEFINE_FOR_SIZE(f32, sizeof(float))
DEFINE_FOR_SIZE(f64, sizeof(double))

KERNEL_FAMILY(measures)
{
    k->measure_f32 =
        (struct measures){census_f32, deviations_f32, histogram_f32, distance_f32, raise_cells_f32};
    k->measure_f64 =
        (struct measures){census_f64, deviations_f64, histogram_f64, distance_f64, raise_cells_f64};
}
