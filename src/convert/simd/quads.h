/* Moves between LANES rows in memory and vectors that hold one row in each lane, four columns at a time. */
#pragma once

#include "convert/simd/simd.h"

typedef float quad __attribute__((vector_size(16)));

INLINE quad load_quad(const uint8_t *src)
{
    quad values;
    memcpy(&values, src, sizeof values);
    return values;
}

/* EACH_QUAD lists F's four lane numbers for each quad of a vector. JOIN_QUADS loads a quad every `step`. */
#define JOIN_TWO(src, step) \
    __builtin_shufflevector(load_quad(src), load_quad((src) + (step)), 0, 1, 2, 3, 4, 5, 6, 7)
#define WHOLE_QUAD(q) (q), (q) + 1, (q) + 2, (q) + 3
#if LANES == 4
#define EACH_QUAD(F) F(0)
#define JOIN_QUADS(src, step) load_quad(src)
#elif LANES == 8
#define EACH_QUAD(F) F(0), F(4)
#define JOIN_QUADS(src, step) JOIN_TWO(src, step)
#else
#define EACH_QUAD(F) F(0), F(4), F(8), F(12)
#define JOIN_QUADS(src, step) \
    __builtin_shufflevector(JOIN_TWO(src, step), JOIN_TWO((src) + 2 * (step), step), EACH_QUAD(WHOLE_QUAD))
#endif

#define EVEN_LANES(q) (q), (q) + 2, (q) + LANES, (q) + LANES + 2
#define ODD_LANES(q) (q) + 1, (q) + 3, (q) + LANES + 1, (q) + LANES + 3

/* Transposes each 4 x 4 square: parting even lanes from odd ones, twice over, does it. */
INLINE void transpose_quads(vf32 *rows)
{
    UNROLL
    for (int round = 0; round < 2; round++) {
        const vf32 a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = __builtin_shufflevector(a, b, EACH_QUAD(EVEN_LANES));
        rows[1] = __builtin_shufflevector(c, d, EACH_QUAD(EVEN_LANES));
        rows[2] = __builtin_shufflevector(a, b, EACH_QUAD(ODD_LANES));
        rows[3] = __builtin_shufflevector(c, d, EACH_QUAD(ODD_LANES));
    }
}

/* columns[c][r] is word c of row r, for four columns. */
INLINE void load_columns(vf32 *columns, const uint8_t *src, size_t pitch)
{
    vf32 rows[4];
    UNROLL
    for (size_t r = 0; r < 4; r++)
        rows[r] = JOIN_QUADS(src + r * pitch, 4 * pitch);
    transpose_quads(rows);
    UNROLL
    for (size_t c = 0; c < 4; c++)
        columns[c] = rows[c];
}

INLINE void store_columns(uint8_t *dst, size_t pitch, const vu32 *columns)
{
    vf32 rows[4] = {(vf32)columns[0], (vf32)columns[1], (vf32)columns[2], (vf32)columns[3]};
    transpose_quads(rows);
    UNROLL
    for (size_t r = 0; r < LANES; r++)
        memcpy(dst + r * pitch, (const uint8_t *)&rows[r % 4] + r / 4 * sizeof(quad), sizeof(quad));
}
