#include "base/bytes.h"
#include "kernels/levels.h"

enum { MAX_SIDE = 150, BUFFER = (MAX_SIDE * 16 + 8) * MAX_SIDE };

static uint8_t src[BUFFER], got[BUFFER], want[BUFFER];

TEST(transpose_moves_each_element_and_nothing_else)
{
    uint64_t seed = 2;
    fill_random(src, sizeof src, &seed);
    for (int round = 0; round < 100; round++) {
        const size_t size = (size_t)1 << round % 5;
        const size_t rows = next_random(&seed) % MAX_SIDE, columns = next_random(&seed) % MAX_SIDE;
        const size_t src_pitch = columns * size + round % 7, dst_pitch = rows * size + round % 3;
        memset(want, 0, sizeof want);
        for (size_t r = 0; r < rows; r++)
            for (size_t c = 0; c < columns; c++)
                memcpy(want + c * dst_pitch + r * size, src + r * src_pitch + c * size, size);
        FOR_EACH_LEVEL (level) {
            memset(got, 0, sizeof got);
            kernels.transpose(got, dst_pitch, src, src_pitch, rows, columns, size);
            assert_int_equal(memcmp(got, want, sizeof got), 0);
        }
    }
}

TEST(swap_reverses_each_word_and_nothing_else)
{
    uint64_t seed = 3;
    fill_random(src, 512, &seed);
    for (size_t size = 2; size <= 8; size *= 2) {
        for (size_t words = 0; words < 40; words++) {
            for (size_t i = 0; i < 512; i++)
                want[i] = i < words * size ? src[i / size * size + size - 1 - i % size] : src[i];
            FOR_EACH_LEVEL (level) {
                memcpy(got + 1, src, 512);
                kernels.swap_bytes(got + 1, words, size);
                assert_memory_equal(got + 1, want, 512);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transpose_moves_each_element_and_nothing_else),
        cmocka_unit_test(swap_reverses_each_word_and_nothing_else),
    };
    print_levels();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
