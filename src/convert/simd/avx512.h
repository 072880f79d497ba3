/* The primitives for x86-64-v4. portable.h says what each does. */
#pragma once

#include <immintrin.h>

#include "base/bytes.h"

#define LANES 16
#include "convert/simd/vectors.h"

INLINE vi32 widen_u8(const uint8_t *src)
{
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)src));
}

INLINE vi32 widen_i8(const uint8_t *src)
{
    return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i_u *)src));
}

INLINE vi32 widen_u16(const uint8_t *src)
{
    return (vi32)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)src));
}

INLINE vi32 widen_i16(const uint8_t *src)
{
    return (vi32)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i_u *)src));
}

INLINE vf32 widen_f16(const uint8_t *src)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)src));
}

INLINE vf32 lookup16(const float *table, vi32 index)
{
    return _mm512_permutexvar_ps((__m512i)index, _mm512_loadu_ps(table));
}

INLINE vf32 min_f32(vf32 a, vf32 b)
{
    return _mm512_min_ps(a, b);
}

INLINE vf32 max_f32(vf32 a, vf32 b)
{
    return _mm512_max_ps(a, b);
}

INLINE vi32 min_i32(vi32 a, vi32 b)
{
    return (vi32)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

INLINE vi32 max_i32(vi32 a, vi32 b)
{
    return (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE vi32 select_i32(vi32 mask, vi32 yes, vi32 no)
{
    return (mask & yes) | (~mask & no);
}

INLINE bool any_lane(vi32 mask)
{
    return _mm512_movepi32_mask((__m512i)mask);
}

INLINE void store_u16(uint8_t *dst, vi32 values)
{
    _mm256_storeu_si256((__m256i_u *)dst, _mm512_cvtepi32_epi16((__m512i)values));
}

INLINE void store_f16(uint8_t *dst, vf32 values)
{
    _mm256_storeu_si256((__m256i_u *)dst, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE float get_f16(const uint8_t *src)
{
    return _cvtsh_ss(get_u16(src));
}

INLINE vi32 widen_part(bytes16 bytes, size_t part __attribute__((unused)))
{
    return (vi32)_mm512_cvtepi8_epi32((__m128i)bytes);
}

INLINE bytes16 lookup_bytes(bytes16 table, bytes16 indices)
{
    return (bytes16)_mm_shuffle_epi8((__m128i)table, (__m128i)indices);
}
