#include "convert/kernels.h"

#include "convert/reference.h"

typedef void fill_fn(struct kernels *);
fill_fn fill_level_portable, fill_level_neon, fill_level_avx2, fill_level_avx512;

const char *const simd_level_names[SIMD_LEVELS] = {"portable", "neon", "avx2", "avx512"};

struct kernels kernels;

#if defined(__x86_64__)
#include <cpuid.h>

static fill_fn *const fills[SIMD_LEVELS] = {
    [SIMD_PORTABLE] = fill_level_portable, [SIMD_AVX2] = fill_level_avx2, [SIMD_AVX512] = fill_level_avx512};

/* The builtin also checks that the kernel saves the wide registers. clang 14 has no name for F16C. */
static bool cpu_has(enum simd_level level)
{
    unsigned eax, ebx, ecx, edx;
    const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
                    (ecx & bit_F16C) && (ecx & bit_MOVBE);
    const bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return level == SIMD_PORTABLE || (level == SIMD_AVX2 ? v3 : v4);
}
#else
static fill_fn *const fills[SIMD_LEVELS] = {
    [SIMD_PORTABLE] = fill_level_portable,
#if defined(__aarch64__)
    [SIMD_NEON] = fill_level_neon,
#endif
};

/* NEON is part of the aarch64 baseline. */
static bool cpu_has(enum simd_level level)
{
    return level <= SIMD_NEON;
}
#endif

bool simd_level_runs(enum simd_level level)
{
    return fills[level] && cpu_has(level);
}

void kernels_fill(struct kernels *out, enum simd_level level)
{
    *out = (struct kernels){0};
    fills[level](out);
    if (level == SIMD_PORTABLE)
        fill_reference(out);
}

enum simd_level kernels_select(enum simd_level cap)
{
    while (cap > SIMD_PORTABLE && !simd_level_runs(cap))
        cap--;
    kernels_fill(&kernels, cap);
    return cap;
}
