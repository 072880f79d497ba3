#pragma once

#include "convert/kernels.h"
#include "testing.h"

/* Runs the body with the global `kernels` set to each level that this CPU has. */
#define FOR_EACH_LEVEL(level)                                         \
    for (enum simd_level level = 0; (level) < SIMD_LEVELS; (level)++) \
        if (kernels_select(level) == (level))

static inline void print_levels(void)
{
    for (enum simd_level level = 0; level < SIMD_LEVELS; level++)
        print_message("level %s: %s\n", simd_level_names[level],
                      simd_level_runs(level) ? "tested" : "NOT RUN on this CPU");
}
