/* Loads and stores that are valid at any address, and arithmetic that cannot wrap unnoticed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define DEFINE_ACCESSORS(name, type)                    \
    static inline type get_##name(const void *from)     \
    {                                                   \
        type value;                                     \
        memcpy(&value, from, sizeof value);             \
        return value;                                   \
    }                                                   \
    static inline void put_##name(void *to, type value) \
    {                                                   \
        memcpy(to, &value, sizeof value);               \
    }

DEFINE_ACCESSORS(u16, uint16_t)
DEFINE_ACCESSORS(u32, uint32_t)
DEFINE_ACCESSORS(u64, uint64_t)
DEFINE_ACCESSORS(f32, float)
DEFINE_ACCESSORS(f64, double)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t div_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple)
{
    return div_up(value, multiple) * multiple;
}

static inline bool add_fits(uint64_t a, uint64_t b, uint64_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool mul_fits(uint64_t a, uint64_t b, uint64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

static inline bool range_within(uint64_t offset, uint64_t length, uint64_t size)
{
    return offset <= size && length <= size - offset;
}
