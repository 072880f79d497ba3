/* Every block encoder at every level, against digests of what libggml encodes from the same seeded weights.
 * With any argument it writes those weights instead, for tests/fixtures/make_encoder_digests.py. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "kernels/levels.h"

enum shape {
    NORMAL,
    HEAVY,
    POSITIVE,
    NEGATIVE,
    SPARSE,
    CONSTANT,
    NEAR_CONSTANT,
    ZERO,
    TINY,
    UNEVEN,
    TIES,
    SHAPES
};
enum { ELEMS = 141 * MAX_BLOCK_ELEMS, MOST_LANES = 16, UNTOUCHED = 0xA5 };

static const struct golden {
    const char *name;
    uint64_t digests[SHAPES];
} goldens[] = {
#include "fixtures/encoder_digests.h"
};

static float weights[ELEMS];
static uint8_t got[2 * ELEMS], want[2 * ELEMS];

/* The same for every index within a run. */
static uint64_t draw(size_t index, size_t run)
{
    uint64_t seed = index / run * MAX_BLOCK_ELEMS + run;
    return next_random(&seed);
}

/* Close to normal, and exact on any CPU. */
static float bell(uint64_t bits)
{
    const int sum = (int)((bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48));
    return (float)(sum - 0x1FFFF) / 37837;
}

static float weight_at(enum shape shape, size_t i)
{
    /* Each gives some type a scale of one. */
    static const float peaks[] = {1.5F, 4, 7.5F, 8, 15.5F, 16, 32, 127};
    const float x = bell(draw(i, 1)), peak = peaks[draw(i, 256) % COUNT_OF(peaks)];
    switch (shape) {
    case NORMAL: return x / 50;
    case HEAVY: return x / (fabsf(bell(draw(i + ELEMS, 1))) + 1e-4F);
    case POSITIVE: return fabsf(x) + (float)(draw(i, 32) % 3);
    case NEGATIVE: return -fabsf(x) - (float)(draw(i, 32) % 3);
    case SPARSE: return x * (float)(draw(i + ELEMS, 1) % 20 == 0);
    case CONSTANT: return bell(draw(i, 64));
    case NEAR_CONSTANT: return bell(draw(i, 32)) * (1 + ldexpf(x, -8 - (int)(draw(i, 32) % 17)));
    case ZERO: return x * 0;
    case TINY: return x * ldexpf(1, -9 - (int)(i / 256));
    case UNEVEN: return ldexpf(x, 12 - (int)(draw(i, 16) % 72));
    default: return fmaxf(-peak, fminf(peak, roundf(x * peak * 2) / 2));
    }
}

static void fill_weights(enum shape shape)
{
    for (size_t i = 0; i < ELEMS; i++)
        weights[i] = weight_at(shape, i);
}

static uint64_t fnv1a(const uint8_t *bytes, size_t size)
{
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001B3U;
    return hash;
}

static enum dtype dtype_of(const struct golden *golden)
{
    enum dtype dtype;
    assert_true(dtype_from_name(golden->name, &dtype));
    return dtype;
}

/* From an odd address, in an allocation with nothing to spare. */
static bool encode(enum dtype dtype, uint8_t *dst, size_t elems)
{
    uint8_t *src = malloc(1 + elems * sizeof(float));
    memcpy(src + 1, weights, elems * sizeof(float));
    const bool held = kernels.from_f32[dtype](dst, src + 1, elems / dtypes[dtype].block_elems);
    free(src);
    return held;
}

TEST(every_shape_of_data_gives_libggmls_bytes)
{
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        fill_weights(shape);
        for (const struct golden *golden = goldens; golden < goldens + COUNT_OF(goldens); golden++) {
            const enum dtype dtype = dtype_of(golden);
            FOR_EACH_LEVEL (level) {
                memset(got, UNTOUCHED, sizeof got);
                assert_true(encode(dtype, got + 1, ELEMS));
                if (fnv1a(got + 1, dtype_bytes(dtype, ELEMS)) != golden->digests[shape])
                    fail_msg("%s: %s differs from libggml on shape %d", simd_level_names[level], golden->name,
                             shape);
            }
        }
    }
}

static void assert_prefixes_match(enum dtype dtype)
{
    const size_t most = MOST_LANES + 2, block = dtypes[dtype].block_elems;
    assert_true(encode(dtype, want, most * block));
    for (size_t blocks = most; blocks-- > 0;) {
        const size_t size = blocks * dtypes[dtype].block_bytes;
        memset(want + size, UNTOUCHED, sizeof want - size);
        memset(got, UNTOUCHED, sizeof got);
        assert_true(encode(dtype, got, blocks * block));
        assert_int_equal(memcmp(got, want, sizeof got), 0);
    }
}

TEST(short_runs_write_their_blocks_and_nothing_else)
{
    fill_weights(NORMAL);
    FOR_EACH_LEVEL (level)
        for (size_t i = 0; i < COUNT_OF(goldens); i++)
            assert_prefixes_match(dtype_of(&goldens[i]));
}

/* The places reach the first and last lanes, and the tail. */
static void assert_refuses(enum dtype dtype, float value)
{
    const size_t block = dtypes[dtype].block_elems, elems = (MOST_LANES + 1) * block;
    const size_t places[] = {0, 5 * block + 18, MOST_LANES * block - 1, elems - 3};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const float kept = weights[places[i]];
        weights[places[i]] = value;
        if (encode(dtype, got, elems))
            fail_msg("%s took %g at %zu", dtypes[dtype].name, value, places[i]);
        weights[places[i]] = kept;
    }
}

/* From 1e13, ggml's own sums overflow, and it writes a finite block that has lost the weight. */
TEST(nan_inf_and_weights_beyond_any_scale_are_refused)
{
    const float values[] = {NAN,     -NAN,     INFINITY, -INFINITY, 1e9F, -1e9F,
                            1.5e10F, -1.5e10F, 1e13F,    -1e20F,    3e38F};
    fill_weights(NORMAL);
    FOR_EACH_LEVEL (level)
        for (size_t i = 0; i < COUNT_OF(goldens); i++)
            for (size_t v = 0; v < COUNT_OF(values); v++)
                assert_refuses(dtype_of(&goldens[i]), values[v]);
}

static bool holds_constant(enum dtype dtype, float value)
{
    for (size_t i = 0; i < MAX_BLOCK_ELEMS; i++)
        weights[i] = value;
    return encode(dtype, got, MAX_BLOCK_ELEMS);
}

TEST(the_limit_is_that_of_the_f16_scale_or_min)
{
    /* The weight that makes that field 1. */
    static const struct {
        enum dtype dtype;
        float unit;
    } limits[] = {{DT_Q8_0, 127}, {DT_Q4_0, 8},   {DT_Q5_0, 16},  {DT_Q4_1, 1},   {DT_Q5_1, -1},
                  {DT_Q2_K, -15}, {DT_Q4_K, -63}, {DT_Q5_K, -63}, {DT_Q3_K, 128}, {DT_Q6_K, 32 * 128}};
    FOR_EACH_LEVEL (level) {
        for (size_t i = 0; i < COUNT_OF(limits); i++) {
            assert_true(holds_constant(limits[i].dtype, limits[i].unit * 63000));
            assert_false(holds_constant(limits[i].dtype, limits[i].unit * 65600));
        }
    }
}

static int write_weights(void)
{
    printf("%d\n", SHAPES);
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        fill_weights(shape);
        if (fwrite(weights, sizeof weights, 1, stdout) != 1)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv __attribute__((unused)))
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_shape_of_data_gives_libggmls_bytes),
        cmocka_unit_test(short_runs_write_their_blocks_and_nothing_else),
        cmocka_unit_test(nan_inf_and_weights_beyond_any_scale_are_refused),
        cmocka_unit_test(the_limit_is_that_of_the_f16_scale_or_min),
    };
    if (argc > 1)
        return write_weights();
    print_levels();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
