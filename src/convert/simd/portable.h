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
DEFINE_LANEWISE(vi32, widen_i8(const uint8_t *src), (int32_t)(int8_t)src[i])
DEFINE_LANEWISE(vi32, widen_u16(const uint8_t *src), get_u16(src + 2 * i))
DEFINE_LANEWISE(vi32, widen_i16(const uint8_t *src), (int16_t)get_u16(src + 2 * i))
DEFINE_LANEWISE(vf32, widen_f16(const uint8_t *src), f16_to_f32(get_u16(src + 2 * i)))

/* table[index & 15] in each lane. */
DEFINE_LANEWISE(vf32, lookup16(const float *table, vi32 index), table[index[i] & 15])

/* `b` where either is NaN or they are equal. */
DEFINE_LANEWISE(vf32, min_f32(vf32 a, vf32 b), a[i] < b[i] ? a[i] : b[i])
DEFINE_LANEWISE(vf32, max_f32(vf32 a, vf32 b), a[i] > b[i] ? a[i] : b[i])

DEFINE_LANEWISE(vi32, min_i32(vi32 a, vi32 b), a[i] < b[i] ? a[i] : b[i])
DEFINE_LANEWISE(vi32, max_i32(vi32 a, vi32 b), a[i] > b[i] ? a[i] : b[i])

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

/* Part `part` of the 16 / LANES that make up `bytes`, read as signed. Two steps, or gcc goes lane by lane. */
INLINE vi32 widen_part(bytes16 bytes, size_t part)
{
#define SIXTEEN_OF(type) type __attribute__((vector_size(16 * sizeof(type))))
    const SIXTEEN_OF(int16_t) shorts =
        __builtin_convertvector((SIXTEEN_OF(int8_t))bytes, SIXTEEN_OF(int16_t));
    const SIXTEEN_OF(int32_t) all = __builtin_convertvector(shorts, SIXTEEN_OF(int32_t));
    vi32 result;
    memcpy(&result, (const int32_t *)&all + part * LANES, sizeof result);
    return result;
}

/* table[index] in each byte. Indices must be below 16. */
INLINE bytes16 lookup_bytes(bytes16 table, bytes16 indices)
{
    bytes16 result;
    for (size_t i = 0; i < sizeof result; i++)
        result[i] = table[indices[i]];
    return result;
}
