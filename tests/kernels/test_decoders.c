/* Every block decoder at every level, against digests of what libggml decodes from the same seeded blocks. */
#include <math.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "kernels/levels.h"

/* Enough random blocks to use every entry of every codebook. */
enum { BLOCKS = 1024, GUARD = 64, UNTOUCHED = 0xA5 };
enum input { RANDOM, EDGES };

static const struct golden {
    const char *name;
    uint32_t ggml_id;
    size_t block_elems, block_bytes;
    uint64_t digests[2]; /* by enum input */
} goldens[] = {
#include "fixtures/decoder_digests.h"
};

static enum dtype dtype_of(const struct golden *golden)
{
    enum dtype dtype;
    assert_true(dtype_from_ggml_id(golden->ggml_id, &dtype));
    return dtype;
}

/* With EDGES, half of all 16-bit words, and so of the scales, are zero, subnormal, huge, Inf or NaN. */
static void fill_blocks(uint8_t *blocks, const struct golden *golden, enum input input)
{
    static const uint16_t edge_values[] = {0, 0x8000, 1, 0x7BFF, 0x7C00, 0xFC00, 0x7C01, 0xFFFF};
    uint64_t seed = golden->ggml_id;
    for (size_t at = 0; at < BLOCKS * golden->block_bytes; at += 2) {
        const uint64_t draw = next_random(&seed);
        put_u16(blocks + at, input == EDGES && draw >> 63 ? edge_values[draw % 8] : (uint16_t)draw);
    }
}

/* All NaNs count as one: x86 and ARM give the NaN of Inf * 0 different signs, in ggml too. */
static uint64_t digest(const uint8_t *values, size_t size)
{
    uint64_t seed = 0, sum = 0;
    for (size_t at = 0; at < size; at += sizeof(float))
        sum += (isnan(get_f32(values + at)) ? 0x7FC00000 : get_u32(values + at)) * (next_random(&seed) | 1);
    return sum;
}

static void assert_decodes(const struct golden *golden, enum input input)
{
    const size_t size = BLOCKS * golden->block_elems * sizeof(float);
    uint8_t *src = malloc(1 + BLOCKS * golden->block_bytes), *dst = malloc(3 + size),
            *portable = malloc(size);
    fill_blocks(src + 1, golden, input);
    FOR_EACH_LEVEL (level) {
        memset(dst + 3, UNTOUCHED, size);
        kernels.to_f32[dtype_of(golden)](dst + 3, src + 1, BLOCKS);
        if (level == SIMD_PORTABLE)
            memcpy(portable, dst + 3, size);
        if (digest(dst + 3, size) != golden->digests[input])
            fail_msg("%s: %s differs from libggml", simd_level_names[level], golden->name);
        if (memcmp(dst + 3, portable, size) != 0)
            fail_msg("%s: %s has other NaNs than the portable level", simd_level_names[level], golden->name);
    }
    free(src);
    free(dst);
    free(portable);
}

TEST(the_table_has_ggmls_block_types_and_no_others)
{
    size_t block_types = 0;
    for (enum dtype dtype = 0; dtype < DT_COUNT; dtype++)
        block_types += dtypes[dtype].class == CLASS_BLOCK;
    assert_int_equal(block_types, COUNT_OF(goldens));
    for (size_t i = 0; i < COUNT_OF(goldens); i++) {
        const struct dtype_info *info = &dtypes[dtype_of(&goldens[i])];
        assert_string_equal(info->name, goldens[i].name);
        assert_int_equal(info->block_elems, goldens[i].block_elems);
        assert_int_equal(info->block_bytes, goldens[i].block_bytes);
    }
}

TEST(random_blocks_at_odd_addresses)
{
    for (size_t i = 0; i < COUNT_OF(goldens); i++)
        assert_decodes(&goldens[i], RANDOM);
}

TEST(scales_of_zero_subnormal_inf_and_nan)
{
    for (size_t i = 0; i < COUNT_OF(goldens); i++)
        assert_decodes(&goldens[i], EDGES);
}

TEST(short_runs_write_their_blocks_and_nothing_else)
{
    enum { MOST = 5, SIZE = GUARD + sizeof(float) * MOST * MAX_BLOCK_ELEMS + GUARD };
    static uint8_t want[SIZE], got[SIZE];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(goldens); i++) {
        const struct golden *golden = &goldens[i];
        uint8_t *src = malloc(MOST * golden->block_bytes);
        fill_random(src, MOST * golden->block_bytes, &seed);
        FOR_EACH_LEVEL (level) {
            decode_fn *decode = kernels.to_f32[dtype_of(golden)];
            for (size_t blocks = 0; blocks <= MOST; blocks++) {
                const size_t end = GUARD + blocks * golden->block_elems * sizeof(float);
                memset(want, UNTOUCHED, GUARD);
                decode(want + GUARD, src, MOST);
                memset(want + end, UNTOUCHED, SIZE - end);
                memset(got, UNTOUCHED, SIZE);
                decode(got + GUARD, src, blocks);
                assert_int_equal(memcmp(got, want, SIZE), 0);
            }
        }
        free(src);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_has_ggmls_block_types_and_no_others),
        cmocka_unit_test(random_blocks_at_odd_addresses),
        cmocka_unit_test(scales_of_zero_subnormal_inf_and_nan),
        cmocka_unit_test(short_runs_write_their_blocks_and_nothing_else),
    };
    print_levels();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
