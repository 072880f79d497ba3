/* The primitives for aarch64. portable.h says what each does. */
#pragma once

#include <arm_neon.h>

#include "base/bytes.h"

#define LANES 4
#include "convert/simd/vectors.h"

INLINE vi32 widen_u8(const uint8_t *src)
{
    return (vi32)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(get_u32(src)))));
}

INLINE vi32 widen_i8(const uint8_t *src)
{
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(get_u32(src)))));
}

INLINE vi32 widen_u16(const uint8_t *src)
{
    return (vi32)vmovl_u16(vreinterpret_u16_u8(vld1_u8(src)));
}

INLINE vi32 widen_i16(const uint8_t *src)
{
    return vmovl_s16(vreinterpret_s16_u8(vld1_u8(src)));
}

INLINE vf32 widen_f16(const uint8_t *src)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(src)));
}

INLINE vf32 lookup16(const float *table, vi32 index)
{
    const vi32 byte_indices = (index & 15) * 0x04040404 + 0x03020100;
    return (vf32)vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), (uint8x16_t)byte_indices);
}

INLINE vf32 min_f32(vf32 a, vf32 b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vf32 max_f32(vf32 a, vf32 b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vi32 min_i32(vi32 a, vi32 b)
{
    return vminq_s32(a, b);
}

INLINE vi32 max_i32(vi32 a, vi32 b)
{
    return vmaxq_s32(a, b);
}

INLINE vi32 select_i32(vi32 mask, vi32 yes, vi32 no)
{
    return vbslq_s32((uint32x4_t)mask, yes, no);
}

INLINE bool any_lane(vi32 mask)
{
    return vmaxvq_u32((uint32x4_t)mask);
}

INLINE void store_u16(uint8_t *dst, vi32 values)
{
    vst1_u8(dst, vreinterpret_u8_s16(vmovn_s32(values)));
}

INLINE void store_f16(uint8_t *dst, vf32 values)
{
    vst1_u8(dst, vreinterpret_u8_f16(vcvt_f16_f32(values)));
}

INLINE float get_f16(const uint8_t *src)
{
    __fp16 value;
    memcpy(&value, src, sizeof value);
    return value;
}

INLINE vi32 widen_part(bytes16 bytes, size_t part)
{
    const int16x8_t half =
        part < 2 ? vmovl_s8(vget_low_s8((int8x16_t)bytes)) : vmovl_high_s8((int8x16_t)bytes);
    return part % 2 ? vmovl_high_s16(half) : vmovl_s16(vget_low_s16(half));
}

INLINE bytes16 lookup_bytes(bytes16 table, bytes16 indices)
{
    return vqtbl1q_u8(table, indices);
}
