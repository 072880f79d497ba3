/* What the multi-tensor schemes share: unpacking codes to f32, and (code - zero) * scale in place. */
#include "convert/simd/simd.h"

/* Codes `first` to `first + LANES` of a block. Each lane loads a word that holds its code, and shifts it
 * down. The higher bits are left for the caller to drop. */
INLINE vi32 load_fields(const uint8_t *src, int first, int bits, enum field_order order)
{
    if (bits == 8)
        return widen_u8(src + first);
    const int per_word = bits <= 2 ? 16 : bits <= 4 ? 8 : 4;
    const vi32 numbers = lane_numbers() + first, places = FIELD_PLACE(order, numbers);
    vi32 words = {0}, shifts = {0};
    UNROLL
    for (int code = first / per_word * per_word; code < first + LANES; code += per_word) {
        const int byte = code * bits / 8;
        const vi32 is_here = (numbers >= code) & (numbers < code + per_word);
        words |= is_here & (int32_t)get_u32(src + byte);
        shifts |= is_here & (places * bits - byte * 8);
    }
    return words >> shifts;
}

INLINE vf32 field_values(vi32 fields, struct bit_fields format)
{
    return to_f32(((vi32)((vu32)fields + format.increment) & ((1 << format.bits) - 1)) - format.offset);
}

INLINE void unpack_blocks(uint8_t *restrict dst, const uint8_t *restrict src, size_t blocks,
                          struct bit_fields format, const float *restrict table)
{
    for (; blocks; blocks--, src += (size_t)format.bits * FIELD_BLOCK / 8) {
        UNROLL
        for (int first = 0; first < FIELD_BLOCK; first += LANES, dst += sizeof(vf32)) {
            const vi32 fields = load_fields(src, first, format.bits, format.order);
            store_f32(dst, table ? lookup16(table, fields) : field_values(fields, format));
        }
    }
}

static void unpack_fields(uint8_t *dst, const uint8_t *src, size_t blocks, struct bit_fields format,
                          const float *table)
{
#define UNPACK(bits, order, table) \
    unpack_blocks(dst, src, blocks, (struct bit_fields){bits, order, format.increment, format.offset}, table)
    if (table && format.order == FIELDS_SWAPPED)
        UNPACK(4, FIELDS_SWAPPED, table);
    else if (table)
        UNPACK(4, FIELDS_IN_ORDER, table);
    else if (format.order == FIELDS_INTERLEAVED)
        UNPACK(4, FIELDS_INTERLEAVED, NULL);
    else
        switch (format.bits) {
        case 1: UNPACK(1, FIELDS_IN_ORDER, NULL); break;
        case 2: UNPACK(2, FIELDS_IN_ORDER, NULL); break;
        case 3: UNPACK(3, FIELDS_IN_ORDER, NULL); break;
        case 4: UNPACK(4, FIELDS_IN_ORDER, NULL); break;
        case 5: UNPACK(5, FIELDS_IN_ORDER, NULL); break;
        case 6: UNPACK(6, FIELDS_IN_ORDER, NULL); break;
        case 7: UNPACK(7, FIELDS_IN_ORDER, NULL); break;
        default: UNPACK(8, FIELDS_IN_ORDER, NULL); break;
        }
}

static void extract_field(uint8_t *words, const uint8_t *next_words, size_t count, unsigned shift,
                          struct bit_fields format)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vu32 fields = (vu32)load_i32(words + 4 * i) >> shift;
        if (next_words)
            fields |= (vu32)load_i32(next_words + 4 * i) << (32 - shift);
        store_f32(words + 4 * i, field_values((vi32)fields, format));
    }
    for (; i < count; i++) {
        const uint64_t next = next_words ? get_u32(next_words + 4 * i) : 0;
        const uint32_t field = (next << 32 | get_u32(words + 4 * i)) >> shift;
        put_f32(words + 4 * i, field_values(splat_i32((int32_t)field), format)[0]);
    }
}

INLINE void scale_one(uint8_t *value, float scale, float zero)
{
    put_f32(value, (get_f32(value) - zero) * scale);
}

INLINE void scale_vector(uint8_t *values, vf32 scales, vf32 zeros)
{
    store_f32(values, (load_f32(values) - zeros) * scales);
}

INLINE void scale_run(uint8_t *values, size_t count, float scale, float zero)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        scale_vector(values + 4 * i, splat_f32(scale), splat_f32(zero));
    for (; i < count; i++)
        scale_one(values + 4 * i, scale, zero);
}

INLINE void scale_whole_runs(uint8_t *values, size_t runs, size_t run, const float *scales,
                             const float *zeros)
{
    for (size_t i = 0; i < runs; i++)
        scale_run(values + 4 * i * run, run, scales[i], zeros[i]);
}

static void scale_each(uint8_t *values, size_t count, const float *scales, const float *zeros)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        scale_vector(values + 4 * i, load_f32(scales + i), load_f32(zeros + i));
    for (; i < count; i++)
        scale_one(values + 4 * i, scales[i], zeros[i]);
}

static void scale_runs(uint8_t *values, size_t count, size_t skip, size_t run, const float *scales,
                       const float *zeros)
{
    if (skip) {
        const size_t head = min_u64(count, run - skip);
        scale_run(values, head, *scales++, *zeros++);
        values += 4 * head;
        count -= head;
    }
    /* A short run of known length needs no loop of its own. */
    const size_t runs = count / run;
    switch (run) {
    case 1: scale_each(values, runs, scales, zeros); break;
    case 16: scale_whole_runs(values, runs, 16, scales, zeros); break;
    case 32: scale_whole_runs(values, runs, 32, scales, zeros); break;
    default: scale_whole_runs(values, runs, run, scales, zeros); break;
    }
    if (count % run)
        scale_run(values + 4 * runs * run, count % run, scales[runs], zeros[runs]);
}

static bool scale_indexed(uint8_t *values, size_t count, const uint32_t *indices, uint32_t groups,
                          const float *scales, const float *zeros)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const vi32 index = load_i32(indices + i);
        const uint32_t first = indices[i];
        if (first < groups && !any_lane(index != (int32_t)first)) {
            scale_vector(values + 4 * i, splat_f32(scales[first]), splat_f32(zeros[first]));
            continue;
        }
        if (any_lane((vu32)index >= groups))
            return false;
        vf32 scale = {0}, zero = {0};
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++) {
            scale[lane] = scales[indices[i + lane]];
            zero[lane] = zeros[indices[i + lane]];
        }
        scale_vector(values + 4 * i, scale, zero);
    }
    for (; i < count && indices[i] < groups; i++)
        scale_one(values + 4 * i, scales[indices[i]], zeros[indices[i]]);
    return i == count;
}

static void divide(uint8_t *values, size_t count, float divisor)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_f32(values + 4 * i, load_f32(values + 4 * i) / divisor);
    for (; i < count; i++)
        put_f32(values + 4 * i, get_f32(values + 4 * i) / divisor);
}

KERNEL_FAMILY(dequantise)
{
    k->unpack_fields = unpack_fields;
    k->extract_field = extract_field;
    k->scale_runs = scale_runs;
    k->scale_indexed = scale_indexed;
    k->divide = divide;
}
