/* Every level against the reference. The black-box tests hold the reference to torch's bytes. */
#include <stdlib.h>

#include "base/bytes.h"
#include "convert/convert.h"
#include "kernels/levels.h"

enum { GUARD = 64, PATTERNS = 65536 };

static const enum dtype views[] = {DT_F32, DT_F16, DT_BF16, DT_F64};

static void assert_levels_agree(enum dtype from, const uint8_t *src, size_t elems, size_t misalignment)
{
    for (size_t v = 0; v < COUNT_OF(views); v++) {
        const size_t size = misalignment + dtype_bytes(views[v], elems) + GUARD;
        uint8_t *want = calloc(1, size), *got = malloc(size);
        kernels_select(SIMD_PORTABLE);
        assert_true(convert(views[v], want + misalignment, from, src, elems));
        FOR_EACH_LEVEL (level) {
            memset(got, 0, size);
            assert_true(convert(views[v], got + misalignment, from, src, elems));
            if (memcmp(got, want, size) != 0)
                fail_msg("%s: %zu %s to %s", simd_level_names[level], elems, dtypes[from].name,
                         dtypes[views[v]].name);
        }
        free(want);
        free(got);
    }
}

static bool is_scalar(enum dtype dtype)
{
    return dtypes[dtype].class != CLASS_BLOCK && dtypes[dtype].class != CLASS_COMPLEX;
}

TEST(every_pattern_of_16_bits_or_fewer)
{
    static uint16_t patterns[PATTERNS];
    for (size_t i = 0; i < PATTERNS; i++)
        patterns[i] = i;
    for (enum dtype from = 0; from < DT_COUNT; from++)
        if (is_scalar(from) && dtypes[from].block_bytes < 4)
            assert_levels_agree(from, (uint8_t *)patterns,
                                sizeof patterns / dtypes[from].block_bytes * dtypes[from].block_elems, 0);
}

TEST(f32_at_and_beside_every_tie)
{
    /* Ties of bf16 sit at bit 15, those of normal f16 at bit 12, and those of subnormal f16 above that. */
    static const uint32_t low_halves[] = {0,      1,      0x0FFF, 0x1000, 0x1001, 0x2000, 0x3000,
                                          0x4000, 0x7FFF, 0x8000, 0x8001, 0xF000, 0xFFFF};
    static uint32_t values[PATTERNS];
    for (size_t low = 0; low < COUNT_OF(low_halves); low++) {
        for (uint32_t high = 0; high < PATTERNS; high++)
            values[high] = high << 16 | low_halves[low];
        assert_levels_agree(DT_F32, (uint8_t *)values, PATTERNS, 0);
    }
}

TEST(random_values_with_tails_at_odd_addresses)
{
    uint64_t seed = 1;
    for (enum dtype from = 0; from < DT_COUNT; from++) {
        for (size_t elems = 1; is_scalar(from) && elems < 10000; elems += elems < 140 ? 1 : 4099) {
            const size_t skew = next_random(&seed) % 16, size = skew + dtype_bytes(from, elems);
            uint8_t *src = malloc(size);
            fill_random(src, size, &seed);
            assert_levels_agree(from, src + skew, elems, next_random(&seed) % 16);
            free(src);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pattern_of_16_bits_or_fewer),
        cmocka_unit_test(f32_at_and_beside_every_tie),
        cmocka_unit_test(random_values_with_tails_at_odd_addresses),
    };
    print_levels();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
