/* The scalar types as lists, so that the reference and the SIMD casts cover the same ones. */
#pragma once

enum minifloat_specials {
    ALL_FINITE,
    NAN_AT_ALL_ONES,      /* no Inf; the largest magnitude is NaN */
    NAN_AT_NEGATIVE_ZERO, /* no Inf and one zero */
    LIKE_IEEE,            /* the top exponent is Inf or NaN */
};

/* A float of eight bits or fewer: a sign, an exponent and a mantissa, with subnormals. */
struct minifloat {
    int exponent_bits, mantissa_bits, bias;
    enum minifloat_specials specials;
};

#define F8_E4M3 ((struct minifloat){4, 3, 7, NAN_AT_ALL_ONES})
#define F8_E5M2 ((struct minifloat){5, 2, 15, LIKE_IEEE})
#define F8_E4M3FNUZ ((struct minifloat){4, 3, 8, NAN_AT_NEGATIVE_ZERO})
#define F8_E5M2FNUZ ((struct minifloat){5, 2, 16, NAN_AT_NEGATIVE_ZERO})
#define F6_E2M3 ((struct minifloat){2, 3, 1, ALL_FINITE})
#define F6_E3M2 ((struct minifloat){3, 2, 3, ALL_FINITE})
#define F4_E2M1 ((struct minifloat){2, 1, 1, ALL_FINITE})

#define MINIFLOATS(X) X(F8_E4M3) X(F8_E5M2) X(F8_E4M3FNUZ) X(F8_E5M2FNUZ) X(F6_E2M3) X(F6_E3M2) X(F4_E2M1)
#define SMALL_INTEGERS(X) X(I8, int8_t) X(I16, int16_t) X(U8, uint8_t) X(U16, uint16_t)
#define WIDE_INTEGERS(X) X(I32, int32_t) X(I64, int64_t) X(U32, uint32_t) X(U64, uint64_t)

#define FILL_MINIFLOAT(name) k->to_f32[DT_##name] = decode_##name;
#define FILL_INTEGER(name, type) k->to_f32[DT_##name] = decode_##name;
#define FILL_WIDEN(name, type) k->to_f64[DT_##name] = widen_##name;

/* Enters the including file's functions into `struct kernels *k`. */
#define FILL_SCALAR_KERNELS              \
    MINIFLOATS(FILL_MINIFLOAT)           \
    SMALL_INTEGERS(FILL_INTEGER)         \
    WIDE_INTEGERS(FILL_INTEGER)          \
    WIDE_INTEGERS(FILL_WIDEN)            \
    k->to_f32[DT_F64] = decode_F64;      \
    k->to_f32[DT_F16] = decode_f16;      \
    k->to_f32[DT_BF16] = decode_bf16;    \
    k->to_f32[DT_F8_E8M0] = decode_e8m0; \
    k->to_f32[DT_BOOL] = decode_bool;    \
    k->from_f32[DT_F16] = encode_f16;    \
    k->from_f32[DT_BF16] = encode_bf16;  \
    k->from_f32[DT_F64] = encode_f64
