#include "convert/dtype.h"

#include <strings.h>

#include "base/bytes.h"
#include "convert/ggml_blocks.h"

const struct dtype_info dtypes[DT_COUNT] = {
    [DT_F64] = {"f64", CLASS_FLOAT, 1, 8, 28},
    [DT_F32] = {"f32", CLASS_FLOAT, 1, 4, 0},
    [DT_F16] = {"f16", CLASS_FLOAT, 1, 2, 1},
    [DT_BF16] = {"bf16", CLASS_FLOAT, 1, 2, 30},
    [DT_F8_E4M3] = {"f8_e4m3", CLASS_FLOAT, 1, 1, NO_GGML_ID},
    [DT_F8_E5M2] = {"f8_e5m2", CLASS_FLOAT, 1, 1, NO_GGML_ID},
    [DT_F8_E4M3FNUZ] = {"f8_e4m3fnuz", CLASS_FLOAT, 1, 1, NO_GGML_ID},
    [DT_F8_E5M2FNUZ] = {"f8_e5m2fnuz", CLASS_FLOAT, 1, 1, NO_GGML_ID},
    [DT_F8_E8M0] = {"f8_e8m0", CLASS_FLOAT, 1, 1, NO_GGML_ID},
    [DT_F6_E2M3] = {"f6_e2m3", CLASS_FLOAT, 4, 3, NO_GGML_ID},
    [DT_F6_E3M2] = {"f6_e3m2", CLASS_FLOAT, 4, 3, NO_GGML_ID},
    [DT_F4_E2M1] = {"f4_e2m1", CLASS_FLOAT, 2, 1, NO_GGML_ID},
    [DT_I8] = {"i8", CLASS_SIGNED, 1, 1, 24},
    [DT_I16] = {"i16", CLASS_SIGNED, 1, 2, 25},
    [DT_I32] = {"i32", CLASS_SIGNED, 1, 4, 26},
    [DT_I64] = {"i64", CLASS_SIGNED, 1, 8, 27},
    [DT_U8] = {"u8", CLASS_UNSIGNED, 1, 1, NO_GGML_ID},
    [DT_U16] = {"u16", CLASS_UNSIGNED, 1, 2, NO_GGML_ID},
    [DT_U32] = {"u32", CLASS_UNSIGNED, 1, 4, NO_GGML_ID},
    [DT_U64] = {"u64", CLASS_UNSIGNED, 1, 8, NO_GGML_ID},
    [DT_BOOL] = {"bool", CLASS_BOOL, 1, 1, NO_GGML_ID},
    [DT_C64] = {"c64", CLASS_COMPLEX, 1, 8, NO_GGML_ID},
    [DT_C128] = {"c128", CLASS_COMPLEX, 1, 16, NO_GGML_ID},
    [DT_Q1_0] = {"q1_0", CLASS_BLOCK, 128, sizeof(struct q1_0), 41},
    [DT_Q2_0] = {"q2_0", CLASS_BLOCK, 64, sizeof(struct q2_0), 42},
    [DT_Q4_0] = {"q4_0", CLASS_BLOCK, 32, sizeof(struct q4_0), 2},
    [DT_Q4_1] = {"q4_1", CLASS_BLOCK, 32, sizeof(struct q4_1), 3},
    [DT_Q5_0] = {"q5_0", CLASS_BLOCK, 32, sizeof(struct q5_0), 6},
    [DT_Q5_1] = {"q5_1", CLASS_BLOCK, 32, sizeof(struct q5_1), 7},
    [DT_Q8_0] = {"q8_0", CLASS_BLOCK, 32, sizeof(struct q8_0), 8},
    [DT_Q8_1] = {"q8_1", CLASS_BLOCK, 32, sizeof(struct q8_1), 9},
    [DT_Q2_K] = {"q2_k", CLASS_BLOCK, 256, sizeof(struct q2_k), 10},
    [DT_Q3_K] = {"q3_k", CLASS_BLOCK, 256, sizeof(struct q3_k), 11},
    [DT_Q4_K] = {"q4_k", CLASS_BLOCK, 256, sizeof(struct q4_k), 12},
    [DT_Q5_K] = {"q5_k", CLASS_BLOCK, 256, sizeof(struct q5_k), 13},
    [DT_Q6_K] = {"q6_k", CLASS_BLOCK, 256, sizeof(struct q6_k), 14},
    [DT_Q8_K] = {"q8_k", CLASS_BLOCK, 256, sizeof(struct q8_k), 15},
    [DT_IQ1_S] = {"iq1_s", CLASS_BLOCK, 256, sizeof(struct iq1_s), 19},
    [DT_IQ1_M] = {"iq1_m", CLASS_BLOCK, 256, sizeof(struct iq1_m), 29},
    [DT_IQ2_XXS] = {"iq2_xxs", CLASS_BLOCK, 256, sizeof(struct iq2_xxs), 16},
    [DT_IQ2_XS] = {"iq2_xs", CLASS_BLOCK, 256, sizeof(struct iq2_xs), 17},
    [DT_IQ2_S] = {"iq2_s", CLASS_BLOCK, 256, sizeof(struct iq2_s), 22},
    [DT_IQ3_XXS] = {"iq3_xxs", CLASS_BLOCK, 256, sizeof(struct iq3_xxs), 18},
    [DT_IQ3_S] = {"iq3_s", CLASS_BLOCK, 256, sizeof(struct iq3_s), 21},
    [DT_IQ4_NL] = {"iq4_nl", CLASS_BLOCK, 32, sizeof(struct iq4_nl), 20},
    [DT_IQ4_XS] = {"iq4_xs", CLASS_BLOCK, 256, sizeof(struct iq4_xs), 23},
    [DT_TQ1_0] = {"tq1_0", CLASS_BLOCK, 256, sizeof(struct tq1_0), 34},
    [DT_TQ2_0] = {"tq2_0", CLASS_BLOCK, 256, sizeof(struct tq2_0), 35},
    [DT_MXFP4] = {"mxfp4", CLASS_BLOCK, 32, sizeof(struct mxfp4), 39},
    [DT_NVFP4] = {"nvfp4", CLASS_BLOCK, 64, sizeof(struct nvfp4), 40},
};

bool dtype_from_name(const char *name, enum dtype *out)
{
    for (*out = 0; *out < DT_COUNT; ++*out)
        if (strcasecmp(dtypes[*out].name, name) == 0)
            return true;
    return false;
}

bool dtype_from_ggml_id(uint32_t id, enum dtype *out)
{
    for (*out = 0; *out < DT_COUNT; ++*out)
        if (dtypes[*out].ggml_id == (int64_t)id)
            return true;
    return false;
}

uint64_t dtype_bytes(enum dtype dtype, uint64_t elems)
{
    const struct dtype_info *info = &dtypes[dtype];
    return ((elems + info->block_elems - 1) >> __builtin_ctz(info->block_elems)) * info->block_bytes;
}

bool dtype_is_real(enum dtype dtype)
{
    return dtypes[dtype].class == CLASS_FLOAT || dtypes[dtype].class == CLASS_BLOCK;
}
