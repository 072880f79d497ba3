/* The table of functions for this CPU. Every level gives the same bytes, and no pointer need be aligned. */
#pragma once

#include <stddef.h>

#include "convert/bit_fields.h"
#include "convert/dtype.h"
#include "convert/measures.h"

enum simd_level { SIMD_PORTABLE, SIMD_NEON, SIMD_AVX2, SIMD_AVX512, SIMD_LEVELS };

extern const char *const simd_level_names[SIMD_LEVELS];

typedef void decode_fn(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks);
/* False when a block cannot hold its values: NaN, Inf, or a scale beyond f16. */
typedef bool encode_fn(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks);

enum { F32_CELL_BYTES = 16 };

struct kernels {
    decode_fn *to_f32[DT_COUNT];
    encode_fn *from_f32[DT_COUNT];
    /* Only for the types that a detour through f32 would round. */
    decode_fn *to_f64[DT_COUNT];
    /* dst[c][r] = src[r][c], for elements of 1, 2, 4, 8 or 16 bytes. Pitches are bytes from row to row. */
    void (*transpose)(uint8_t *dst, size_t dst_pitch, const uint8_t *src, size_t src_pitch, size_t rows,
                      size_t columns, size_t elem_size);
    /* Reverses each word of 2, 4 or 8 bytes in place. */
    void (*swap_bytes)(uint8_t *data, size_t words, size_t word_size);
    /* Blocks of FIELD_BLOCK codes to f32, loading up to 3 bytes past them. `table`, if given, has the values
     * of the 16 nibbles, which are then in order or swapped. */
    void (*unpack_fields)(uint8_t *dst, const uint8_t *src, size_t blocks, struct bit_fields,
                          const float *table);
    /* Replaces each 32-bit word by its code at bit `shift`, as f32. A code that runs past bit 31 goes on in
     * `next_words`, which is otherwise NULL. */
    void (*extract_field)(uint8_t *words, const uint8_t *next_words, size_t count, unsigned shift,
                          struct bit_fields);
    /* values[i] = (values[i] - zeros[g]) * scales[g], where g is (skip + i) / run and skip is below run. */
    void (*scale_runs)(uint8_t *values, size_t count, size_t skip, size_t run, const float *scales,
                       const float *zeros);
    /* The same where g is indices[i]. False if one is not below `groups`. */
    bool (*scale_indexed)(uint8_t *values, size_t count, const uint32_t *indices, uint32_t groups,
                          const float *scales, const float *zeros);
    void (*divide)(uint8_t *values, size_t count, float divisor);
    struct measures measure_f32, measure_f64;
    /* Each value as "% .8e," which reads back exactly, or as nan, inf or -inf in the same width. */
    void (*format_f32)(char *out, const uint8_t *values, size_t count);
};

/* Filled by kernels_select(), before any thread starts. */
extern struct kernels kernels;

bool simd_level_runs(enum simd_level level);

/* Fills `out` for a level that runs here. */
void kernels_fill(struct kernels *out, enum simd_level level);

/* Fills `kernels` for the best level that runs here and is not above `cap`. */
enum simd_level kernels_select(enum simd_level cap);
