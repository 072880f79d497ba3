/* Vector types of LANES elements. Each level's header sets LANES and then includes this. */
#pragma once

#include <stdint.h>

#define VECTOR_OF(type) type __attribute__((vector_size(LANES * sizeof(type))))
typedef VECTOR_OF(float) vf32;
typedef VECTOR_OF(int32_t) vi32;
typedef VECTOR_OF(uint32_t) vu32;
/* The same width at every level. */
typedef uint8_t bytes16 __attribute__((vector_size(16)));

#define INLINE static inline __attribute__((always_inline))
