/* The primitives in plain C, for any CPU. The comments here define them for every level. */
#pragma once

#include "base/bytes.h"
#include "convert/reference.h"

#ifndef LANES
#define LANES 4
#endif
#include "convert/simd/vectors.h"

#define DEFINE_LANEWISE(type, declaration, lane) \
    INLINE type declaration                      \
    {                                            \
        type result;                             \
        for (size_t i = 0; i < LANES; i++)       \
            result[i] = (lane);                  \
        return result;                           \
    }

/* LANES consecutive values from memory, one to a lane. */
DEFINE_LANEWISE(vi32, widen_u8(const uint8_t *src), src[i])
DEFINE_LANEWISE(vi32, widen_i8(const uint8_t *src), (int8_t)src[i])
DEFINE_LANEWISE(vi32, widen_u16(const uint8_t *src), get_u16(src + 2 * i))
DEFINE_LANEWISE(vi32, widen_i16(const uint8_t *src), (int16_t)get_u16(src + 2 * i))
DEFINE_LANEWISE(vf32, widen_f16(const uint8_t *src), f16_to_f32(get_u16(src + 2 * i)))

/* table[index & 15] in each lane. */
DEFINE_LANEWISE(vf32, lookup16(const float *table, vi32 index), table[index[i] & 15])

/* `b` where either is NaN or they are equal. */
DEFINE_LANEWISE(vf32, min_f32(vf32 a, vf32 b), a[i] < b[i] ? a[i] : b[i])
DEFINE_LANEWISE(vf32, max_f32(vf32 a, vf32 b), a[i] > b[i] ? a[i] : b[i])

/* A mask is the result of a comparison: all ones or all zeros in each lane. */
DEFINE_LANEWISE(vi32, select_i32(vi32 mask, vi32 yes, vi32 no), mask[i] ? yes[i] : no[i])

INLINE bool any_lane(vi32 mask)
{
    int32_t any = 0;
    for (size_t i = 0; i < LANES; i++)
        any |= mask[i];
    return any;
}

/* Lanes must be within 0..65535. */
INLINE void store_u16(uint8_t *dst, vi32 values)
{
    for (size_t i = 0; i < LANES; i++)
        put_u16(dst + 2 * i, values[i]);
}

INLINE void store_f16(uint8_t *dst, vf32 values)
{
    for (size_t i = 0; i < LANES; i++)
        put_u16(dst + 2 * i, f32_to_f16(values[i]));
}

INLINE float get_f16(const uint8_t *src)
{
    return f16_to_f32(get_u16(src));
}
