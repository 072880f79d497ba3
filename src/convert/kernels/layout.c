/* Kernels that move bytes without changing values. 16-byte vectors suffice: memory is the bound. */
#include "convert/simd/simd.h"

typedef uint8_t bytes16 __attribute__((vector_size(16)));

/* Byte `i` of the vector that alternates elements of `size` bytes from one half of a and of b. */
#define ZIP_BYTE(i, size, half) \
    ((i) / (size) % 2 * 16 + (half)*8 + (i) / (2 * (size)) * (size) + (i) % (size))
/* Byte `i` of the vector whose words of `size` bytes are reversed. */
#define SWAP_BYTE(i, size, unused) ((i) ^ ((size)-1))

#define SHUFFLE(a, b, F, s, h)                                                                            \
    __builtin_shufflevector(a, b, F(0, s, h), F(1, s, h), F(2, s, h), F(3, s, h), F(4, s, h), F(5, s, h), \
                            F(6, s, h), F(7, s, h), F(8, s, h), F(9, s, h), F(10, s, h), F(11, s, h),     \
                            F(12, s, h), F(13, s, h), F(14, s, h), F(15, s, h))
#define SHUFFLE_BY_SIZE(a, b, F, size, h)   \
    ((size) == 1   ? SHUFFLE(a, b, F, 1, h) \
     : (size) == 2 ? SHUFFLE(a, b, F, 2, h) \
     : (size) == 4 ? SHUFFLE(a, b, F, 4, h) \
                   : SHUFFLE(a, b, F, 8, h))

/* A square of n = 16 / size elements: zipping row i with row i + n/2, log2(n) times over, transposes it. */
INLINE void transpose_square(uint8_t *dst, size_t dst_pitch, const uint8_t *src, size_t src_pitch,
                             size_t size)
{
    const size_t side = 16 / size;
    bytes16 rows[16], zipped[16];
    UNROLL
    for (size_t i = 0; i < side; i++)
        memcpy(&rows[i], src + i * src_pitch, 16);
    UNROLL
    for (int round = 0; round < __builtin_ctzl(side); round++) {
        UNROLL
        for (size_t i = 0; i < side / 2; i++) {
            zipped[2 * i] = SHUFFLE_BY_SIZE(rows[i], rows[i + side / 2], ZIP_BYTE, size, 0);
            zipped[2 * i + 1] = SHUFFLE_BY_SIZE(rows[i], rows[i + side / 2], ZIP_BYTE, size, 1);
        }
        UNROLL
        for (size_t i = 0; i < side; i++)
            rows[i] = zipped[i];
    }
    UNROLL
    for (size_t i = 0; i < side; i++)
        memcpy(dst + i * dst_pitch, &rows[i], 16);
}

INLINE void transpose_sized(uint8_t *dst, size_t dst_pitch, const uint8_t *src, size_t src_pitch, size_t rows,
                            size_t columns, size_t size)
{
    /* A band of source rows fills one whole cache line of each destination row. */
    const size_t side = 16 / size, band = 64 / size, full_columns = columns - columns % side;
    const size_t full_rows = rows - rows % side;
    for (size_t top = 0; top < full_rows; top += band) {
        const size_t bottom = min_u64(top + band, full_rows);
        for (size_t c = 0; c < full_columns; c += side) {
            /* Rows lie pages apart, where the hardware does not prefetch: ask for the next band. */
            for (size_t r = bottom; c % band == 0 && r < min_u64(bottom + band, rows); r++)
                __builtin_prefetch(src + r * src_pitch + c * size, 0, 2);
            for (size_t r = top; r < bottom; r += side)
                transpose_square(dst + c * dst_pitch + r * size, dst_pitch, src + r * src_pitch + c * size,
                                 src_pitch, size);
        }
    }
    for (size_t r = full_columns == columns ? full_rows : 0; r < rows; r++)
        for (size_t c = r < full_rows ? full_columns : 0; c < columns; c++)
            memcpy(dst + c * dst_pitch + r * size, src + r * src_pitch + c * size, size);
}

static void transpose(uint8_t *dst, size_t dst_pitch, const uint8_t *src, size_t src_pitch, size_t rows,
                      size_t columns, size_t elem_size)
{
    switch (elem_size) {
    case 1: transpose_sized(dst, dst_pitch, src, src_pitch, rows, columns, 1); break;
    case 2: transpose_sized(dst, dst_pitch, src, src_pitch, rows, columns, 2); break;
    case 4: transpose_sized(dst, dst_pitch, src, src_pitch, rows, columns, 4); break;
    case 8: transpose_sized(dst, dst_pitch, src, src_pitch, rows, columns, 8); break;
    default: transpose_sized(dst, dst_pitch, src, src_pitch, rows, columns, 16); break;
    }
}

INLINE void swap_vector(uint8_t *data, size_t length, size_t size)
{
    bytes16 words = {0};
    memcpy(&words, data, length);
    words = SHUFFLE_BY_SIZE(words, words, SWAP_BYTE, size, 0);
    memcpy(data, &words, length);
}

static void swap_bytes(uint8_t *data, size_t words, size_t word_size)
{
    size_t length = words * word_size;
    for (; length >= 16; length -= 16, data += 16)
        swap_vector(data, 16, word_size);
    swap_vector(data, length, word_size);
}

KERNEL_FAMILY(layout)
{
    k->transpose = transpose;
    k->swap_bytes = swap_bytes;
}
