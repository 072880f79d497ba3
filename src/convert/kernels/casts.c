/* Scalar dtypes to and from f32. reference.c defines the results. */
#include <math.h>

#include "convert/scalar_types.h"
#include "convert/simd/simd.h"

/* Converts LANES elements. */
typedef void step_fn(uint8_t *dst, const uint8_t *src);

INLINE void run_steps(step_fn *step, uint8_t *dst, size_t dst_bits, const uint8_t *src, size_t src_bits,
                      size_t elems)
{
    const size_t dst_step = LANES * dst_bits / 8, src_step = LANES * src_bits / 8;
    for (; elems >= 4 * (size_t)LANES; elems -= 4 * (size_t)LANES) {
        UNROLL
        for (int i = 0; i < 4; i++, dst += dst_step, src += src_step)
            step(dst, src);
    }
    /* The tail goes through padded copies, so that nothing outside the caller's buffers is touched. */
    for (size_t done = 0; done < elems; done += LANES, dst += dst_step, src += src_step) {
        const size_t count = min_u64(LANES, elems - done);
        uint8_t in[LANES * 8] = {0}, out[LANES * 8];
        memcpy(in, src, count * src_bits / 8);
        step(out, in);
        memcpy(dst, out, count * dst_bits / 8);
    }
}

/* Each macro heads the body of one step, and defines the kernel that repeats it. */
#define DECODER(name, dtype, src_bits, dst_bits)                                                 \
    INLINE step_fn name##_step;                                                                  \
    static void name(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks)          \
    {                                                                                            \
        run_steps(name##_step, dst, dst_bits, src, src_bits, dtypes[dtype].block_elems *blocks); \
    }                                                                                            \
    INLINE void name##_step(uint8_t *dst, const uint8_t *src)

#define ENCODER(name, dst_bits)                                                        \
    INLINE step_fn name##_step;                                                        \
    static bool name(uint8_t *restrict dst, const uint8_t *restrict src, size_t count) \
    {                                                                                  \
        run_steps(name##_step, dst, dst_bits, src, 32, count);                         \
        return true;                                                                   \
    }                                                                                  \
    INLINE void name##_step(uint8_t *dst, const uint8_t *src)

#define CAST_LANES(from, to)                                              \
    VECTOR_OF(from) in;                                                   \
    memcpy(&in, src, sizeof in);                                          \
    const VECTOR_OF(to) out = __builtin_convertvector(in, VECTOR_OF(to)); \
    memcpy(dst, &out, sizeof out)

#define DEFINE_NARROW(name, type)                           \
    DECODER(decode_##name, DT_##name, 8 * sizeof(type), 32) \
    {                                                       \
        CAST_LANES(type, float);                            \
    }
#define DEFINE_WIDEN(name, type)                           \
    DECODER(widen_##name, DT_##name, 8 * sizeof(type), 64) \
    {                                                      \
        CAST_LANES(type, double);                          \
    }
WIDE_INTEGERS(DEFINE_NARROW)
WIDE_INTEGERS(DEFINE_WIDEN)
DEFINE_NARROW(F64, double)

#define DEFINE_TO_F32(name, dtype, src_bits, values) \
    DECODER(name, dtype, src_bits, 32)               \
    {                                                \
        store_f32(dst, values);                      \
    }

INLINE vf32 e8m0_values(vi32 codes)
{
    const vf32 normal = select_f32(codes == 255, splat_f32(NAN), (vf32)(codes << 23));
    return select_f32(codes == 0, splat_f32(0x1p-127F), normal);
}

DEFINE_TO_F32(decode_I8, DT_I8, 8, to_f32(widen_i8(src)))
DEFINE_TO_F32(decode_U8, DT_U8, 8, to_f32(widen_u8(src)))
DEFINE_TO_F32(decode_I16, DT_I16, 16, to_f32(widen_i16(src)))
DEFINE_TO_F32(decode_U16, DT_U16, 16, to_f32(widen_u16(src)))
DEFINE_TO_F32(decode_bool, DT_BOOL, 8, to_f32((widen_u8(src) != 0) & 1))
DEFINE_TO_F32(decode_f16, DT_F16, 16, widen_f16(src))
DEFINE_TO_F32(decode_bf16, DT_BF16, 16, (vf32)((vu32)widen_u16(src) << 16))
DEFINE_TO_F32(decode_e8m0, DT_F8_E8M0, 8, e8m0_values(widen_u8(src)))

INLINE int minifloat_width(struct minifloat format)
{
    return 1 + format.exponent_bits + format.mantissa_bits;
}

/* Four codes of `width` bits make whole bytes: each lane loads its four's word and shifts its own code down.
 */
INLINE vi32 load_codes(const uint8_t *src, int width)
{
    if (width == 8)
        return widen_u8(src);
    vi32 words = {0};
    UNROLL
    for (int four = 0; four < LANES / 4; four++, src += width / 2) {
        const int32_t word = get_u16(src) | (width == 6 ? src[2] << 16 : 0);
        words |= ((lane_numbers() >> 2) == four) & word;
    }
    return words >> (lane_numbers() & 3) * width & ((1 << width) - 1);
}

INLINE vf32 minifloat_values(struct minifloat format, const uint8_t *src)
{
    const int width = minifloat_width(format), sign = 1 << (width - 1), one = 1 << format.mantissa_bits;
    const vi32 codes = load_codes(src, width), magnitude = codes & (sign - 1);
    const vf32 normal = (vf32)((magnitude << (23 - format.mantissa_bits)) + ((127 - format.bias) << 23));
    const vf32 subnormal =
        to_f32(magnitude) * (1.0F / (float)(1 << (format.bias + format.mantissa_bits - 1)));
    vf32 values = select_f32(magnitude < one, subnormal, normal);
    if (format.specials == LIKE_IEEE) {
        values = select_f32(magnitude == sign - one, splat_f32(INFINITY), values);
        values = select_f32(magnitude > sign - one, splat_f32(NAN), values);
    } else if (format.specials == NAN_AT_ALL_ONES) {
        values = select_f32(magnitude == sign - 1, splat_f32(NAN), values);
    } else if (format.specials == NAN_AT_NEGATIVE_ZERO) {
        values = select_f32(codes == sign, splat_f32(NAN), values);
    }
    return (vf32)((vu32)values | (vu32)(codes & sign) << (32 - width));
}

#define DEFINE_MINIFLOAT(name) \
    DEFINE_TO_F32(decode_##name, DT_##name, minifloat_width(name), minifloat_values(name, src))
MINIFLOATS(DEFINE_MINIFLOAT)

ENCODER(encode_f16, 16)
{
    store_f16(dst, load_f32(src));
}

ENCODER(encode_bf16, 16)
{
    const vu32 bits = (vu32)load_i32(src), high = bits >> 16;
    const vu32 nearest_even = (bits + 0x7FFF + (high & 1)) >> 16;
    const vi32 is_nan = (vi32)(bits & 0x7FFFFFFF) > 0x7F800000;
    store_u16(dst, select_i32(is_nan, (vi32)high | 0x40, (vi32)nearest_even));
}

ENCODER(encode_f64, 64)
{
    CAST_LANES(float, double);
}

KERNEL_FAMILY(casts)
{
    FILL_SCALAR_KERNELS;
}
