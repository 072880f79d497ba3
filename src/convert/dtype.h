/* The one table of element types. A plain type is a block of one element. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* clang-format off */
enum dtype {
    DT_F64, DT_F32, DT_F16, DT_BF16,
    DT_F8_E4M3, DT_F8_E5M2, DT_F8_E4M3FNUZ, DT_F8_E5M2FNUZ, DT_F8_E8M0, DT_F6_E2M3, DT_F6_E3M2, DT_F4_E2M1,
    DT_I8, DT_I16, DT_I32, DT_I64, DT_U8, DT_U16, DT_U32, DT_U64, DT_BOOL, DT_C64, DT_C128,
    DT_Q1_0, DT_Q2_0, DT_Q4_0, DT_Q4_1, DT_Q5_0, DT_Q5_1, DT_Q8_0, DT_Q8_1,
    DT_Q2_K, DT_Q3_K, DT_Q4_K, DT_Q5_K, DT_Q6_K, DT_Q8_K,
    DT_IQ1_S, DT_IQ1_M, DT_IQ2_XXS, DT_IQ2_XS, DT_IQ2_S, DT_IQ3_XXS, DT_IQ3_S, DT_IQ4_NL, DT_IQ4_XS,
    DT_TQ1_0, DT_TQ2_0, DT_MXFP4, DT_NVFP4,
    DT_COUNT
};
/* clang-format on */

enum dtype_class { CLASS_FLOAT, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_BOOL, CLASS_COMPLEX, CLASS_BLOCK };

enum { NO_GGML_ID = -1, MAX_BLOCK_ELEMS = 256 };

struct dtype_info {
    const char *name;
    enum dtype_class class;
    uint16_t block_elems; /* a power of two, so the larger of two blocks holds whole smaller ones */
    uint16_t block_bytes;
    int ggml_id;
};

extern const struct dtype_info dtypes[DT_COUNT];

bool dtype_from_name(const char *name, enum dtype *out);
bool dtype_from_ggml_id(uint32_t id, enum dtype *out);

/* A last partial block, as in an odd count of 4-bit floats, takes a whole one. */
uint64_t dtype_bytes(enum dtype dtype, uint64_t elems);

/* True for floating-point and block types: what may be narrowed or packed. */
bool dtype_is_real(enum dtype dtype);
