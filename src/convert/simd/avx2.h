/* The primitives for x86-64-v3. portable.h says what each does. */
#pragma once

#include <immintrin.h>

#include "base/bytes.h"

#define LANES 8
#include "convert/simd/vectors.h"

INLINE vi32 widen_u8(const uint8_t *src)
{
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)src));
}

INLINE vi32 widen_i8(const uint8_t *src)
{
    return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i_u *)src));
}

INLINE vi32 widen_u16(const uint8_t *src)
{
    return (vi32)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)src));
}

INLINE vi32 widen_i16(const uint8_t *src)
{
    return (vi32)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i_u *)src));
}

INLINE vf32 widen_f16(const uint8_t *src)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)src));
}

INLINE vf32 lookup16(const float *table, vi32 index)
{
    const __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)index);
    const __m256 high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), (__m256i)index);
    return _mm256_blendv_ps(low, high, (__m256)((vu32)index << 28));
}

INLINE vf32 min_f32(vf32 a, vf32 b)
{
    return _mm256_min_ps(a, b);
}

INLINE vf32 max_f32(vf32 a, vf32 b)
{
    return _mm256_max_ps(a, b);
}

INLINE vi32 min_i32(vi32 a, vi32 b)
{
    return (vi32)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

INLINE vi32 max_i32(vi32 a, vi32 b)
{
    return (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE vi32 select_i32(vi32 mask, vi32 yes, vi32 no)
{
    return (vi32)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}

INLINE bool any_lane(vi32 mask)
{
    return _mm256_movemask_ps((__m256)mask);
}

INLINE void store_u16(uint8_t *dst, vi32 values)
{
    const __m128i low = _mm256_castsi256_si128((__m256i)values),
                  high = _mm256_extracti128_si256((__m256i)values, 1);
    _mm_storeu_si128((__m128i_u *)dst, _mm_packus_epi32(low, high));
}

INLINE void store_f16(uint8_t *dst, vf32 values)
{
    _mm_storeu_si128((__m128i_u *)dst, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE float get_f16(const uint8_t *src)
{
    return _cvtsh_ss(get_u16(src));
}

INLINE vi32 widen_part(bytes16 bytes, size_t part)
{
    return (vi32)_mm256_cvtepi8_epi32(part ? _mm_srli_si128((__m128i)bytes, 8) : (__m128i)bytes);
}

INLINE bytes16 lookup_bytes(bytes16 table, bytes16 indices)
{
    return (bytes16)_mm_shuffle_epi8((__m128i)table, (__m128i)indices);
}
