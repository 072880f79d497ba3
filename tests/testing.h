/* What every C test includes: cmocka, and a seeded generator. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The product has a fail() of its own; tests use fail_msg(). */
#undef fail
#undef fail_msg
#define fail_msg(...)              \
    do {                           \
        print_error(__VA_ARGS__);  \
        print_error("\n");         \
        _fail(__FILE__, __LINE__); \
    } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

/* SplitMix64. */
static inline uint64_t next_random(uint64_t *seed)
{
    uint64_t z = *seed += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

static inline void fill_random(uint8_t *bytes, size_t length, uint64_t *seed)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)next_random(seed);
}
