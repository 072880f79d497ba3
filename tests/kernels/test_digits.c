#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "convert/reference.h"
#include "kernels/levels.h"

enum { COUNT = 1 << 16, CELL = F32_CELL_BYTES };

static uint8_t values[COUNT * sizeof(float) + 1];
static char want[COUNT * CELL + 1], got[COUNT * CELL + 1];

static void set_value(size_t index, float value)
{
    put_f32(values + 1 + index * sizeof value, value);
}

static void assert_as_printf(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float value = get_f32(values + 1 + i * sizeof value);
        sprintf(want + i * CELL, "% 15.8e,", isnan(value) ? NAN : value);
        assert_true(isnan(value) || strtof(want + i * CELL, NULL) == value);
    }
    FOR_EACH_LEVEL (level) {
        memset(got, 0, count * CELL + 1);
        kernels.format_f32(got, values + 1, count);
        assert_memory_equal(got, want, count * CELL + 1);
    }
}

TEST(every_f16_and_bf16)
{
    for (uint32_t bits = 0; bits < COUNT; bits++)
        set_value(bits, f16_to_f32(bits));
    assert_as_printf(COUNT);
    for (uint32_t bits = 0; bits < COUNT; bits++)
        set_value(bits, get_f32(&(uint32_t){bits << 16}));
    assert_as_printf(COUNT);
}

TEST(random_bits_and_every_tail)
{
    uint64_t seed = 8;
    fill_random(values, sizeof values, &seed);
    assert_as_printf(COUNT);
    for (size_t count = 1; count < 140; count++)
        assert_as_printf(count);
}

TEST(neighbours_of_powers_of_ten_and_two)
{
    size_t count = 0;
    for (int n = -149; n < 129; n++) {
        for (int base = 2; base <= 10; base += 8) {
            const float power = (float)pow(base, n);
            set_value(count++, nextafterf(power, 0));
            set_value(count++, power);
            set_value(count++, nextafterf(power, INFINITY));
        }
    }
    assert_as_printf(count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_f16_and_bf16),
        cmocka_unit_test(random_bits_and_every_tail),
        cmocka_unit_test(neighbours_of_powers_of_ten_and_two),
    };
    print_levels();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
