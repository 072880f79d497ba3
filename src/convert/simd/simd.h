/* What a kernel source includes. The build compiles it once per level, with that level's primitives. */
#pragma once

#include SIMD_PRIMITIVES

#include "convert/kernels.h"

#define PASTE(name, level) name##_##level
#define EXPAND_AND_PASTE(name, level) PASTE(name, level)
/* An external name that differs in each level's build. */
#define LEVELED(name) EXPAND_AND_PASTE(name, KERNEL_LEVEL)

/* Heads the function that enters a source's kernels into `k`. fill.c calls it. */
#define KERNEL_FAMILY(name)                      \
    void LEVELED(fill_##name)(struct kernels *); \
    void LEVELED(fill_##name)(struct kernels * k)

#define UNROLL _Pragma("GCC unroll 16")

INLINE vi32 load_i32(const void *src)
{
    vi32 values;
    memcpy(&values, src, sizeof values);
    return values;
}

INLINE vf32 load_f32(const void *src)
{
    return (vf32)load_i32(src);
}

INLINE void store_f32(void *dst, vf32 values)
{
    memcpy(dst, &values, sizeof values);
}

INLINE vi32 splat_i32(int32_t value)
{
    return (vi32){0} + value;
}

INLINE vf32 splat_f32(float value)
{
    return value - (vf32){0}; /* subtracting zero, unlike adding it, keeps -0 */
}

INLINE vf32 to_f32(vi32 values)
{
    return __builtin_convertvector(values, vf32);
}

INLINE vf32 select_f32(vi32 mask, vf32 yes, vf32 no)
{
    return (vf32)select_i32(mask, (vi32)yes, (vi32)no);
}

INLINE vf32 abs_f32(vf32 values)
{
    return (vf32)((vi32)values & INT32_MAX);
}

/* 0, 1, 2... */
INLINE vi32 lane_numbers(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_i32(numbers);
}
