/* Encoders for q2_k, q4_k and q5_k. In each sub-block, weight = scale * code - offset, where the scale and
 * the offset are small multiples of two f16 units that the whole block shares. */
#include "convert/kernels/encode.h"

/* Each stage of a trial waits on the one before, so the search keeps WAYS sub-blocks in flight. */
enum { WAYS = 4, MAX_SUBS = 16, MAX_SUB_ELEMS = 32 };

struct format {
    int sub_elems;
    float top_code, top_multiple;
    /* The search spreads a sub-block's range over top_code + first_stretch codes, then 0.1 more each trial.
     */
    float first_stretch;
    int trials;
    bool absolute_error; /* rather than squared */
};

static const struct format Q2_K = {16, 3, 15, -0.5F, 16, true};
static const struct format Q4_K = {32, 15, 63, -1, 21, false};
static const struct format Q5_K = {32, 31, 63, -0.5F, 16, false};

/* weight = scale * code + min, for code = (x - origin) * density, rounded. */
struct fit {
    vf32 origin, density, scale, min, error;
};

/* One sub-block, with weights x, importances w and codes c, and the fit on trial. */
struct search {
    const vf32 *x;
    vf32 importance[MAX_SUB_ELEMS], codes[MAX_SUB_ELEMS];
    vf32 min, max, sum_w, sum_wx;
    vf32 origin, density, trial_scale, trial_min;
};

INLINE vf32 root_mean_square(const vf32 *x, int count)
{
    vf32 sum = {0};
    for (int i = 0; i < count; i++)
        sum += x[i] * x[i];
    sum /= (float)count;
    for (int lane = 0; lane < LANES; lane++)
        sum[lane] = sqrtf(sum[lane]);
    return sum;
}

INLINE void assign_codes(struct format format, struct search *s, vf32 origin, vf32 density)
{
    const vf32 *x = s->x;
    s->origin = origin;
    s->density = density;
    /* The cheaper rounding serves unless a value could wrap. */
    const vf32 reach = max_f32(abs_f32(s->max - origin), abs_f32(s->min - origin));
    if (any_lane(~(abs_f32(density) * reach < 0x1p21F))) {
        for (int i = 0; i < format.sub_elems; i++)
            s->codes[i] = nearest_level(density * (x[i] - origin), 0, format.top_code);
        return;
    }
    UNROLL
    for (int i = 0; i < format.sub_elems; i++)
        s->codes[i] = small_level(density * (x[i] - origin), 0, format.top_code);
}

/* The first trial spans the range, stretched to include zero from above. */
INLINE void start_search(struct format format, struct search *s, const vf32 *x)
{
    const vf32 base = format.absolute_error ? splat_f32(0) : root_mean_square(x, format.sub_elems);
    const struct range range = range_of(x, format.sub_elems);
    vf32 sum_w = {0}, sum_wx = {0};
    for (int i = 0; i < format.sub_elems; i++) {
        s->importance[i] = base + abs_f32(x[i]);
        sum_w += s->importance[i];
        sum_wx += s->importance[i] * x[i];
    }
    s->x = x;
    s->min = range.min;
    s->max = range.max;
    s->sum_w = sum_w;
    s->sum_wx = sum_wx;
    s->trial_min = min_f32(splat_f32(0), range.min);
    assign_codes(format, s, s->trial_min, format.top_code / (range.max - s->trial_min));
    s->trial_scale = 1 / s->density;
}

/* Weighted least squares for the codes, with min held at or below zero. With no solution the scale is NaN,
 * and so is the error, which then never wins. */
INLINE void solve(struct format format, struct search *s)
{
    vf32 sum_wc = {0}, sum_wcc = {0}, sum_wcx = {0};
    for (int i = 0; i < format.sub_elems; i++) {
        const vf32 wc = s->importance[i] * s->codes[i];
        sum_wc += wc;
        sum_wcc += wc * s->codes[i];
        sum_wcx += wc * s->x[i];
    }
    const vf32 determinant = s->sum_w * sum_wcc - sum_wc * sum_wc;
    const vf32 min = (sum_wcc * s->sum_wx - sum_wc * sum_wcx) / determinant;
    const vf32 scale =
        select_f32(min > 0, sum_wcx / sum_wcc, (s->sum_w * sum_wcx - s->sum_wx * sum_wc) / determinant);
    s->trial_scale = select_f32(determinant > 0, scale, splat_f32(NAN));
    s->trial_min = min_f32(splat_f32(0), min);
}

INLINE vf32 error_at(struct format format, const struct search *s, int i)
{
    const vf32 miss = s->trial_scale * s->codes[i] + s->trial_min - s->x[i];
    return s->importance[i] * (format.absolute_error ? abs_f32(miss) : miss * miss);
}

INLINE void keep_if_better(struct fit *best, const struct search *s, vf32 error, bool first)
{
    const vi32 better = first ? splat_i32(-1) : error < best->error;
    best->origin = select_f32(better, s->origin, best->origin);
    best->density = select_f32(better, s->density, best->density);
    best->scale = select_f32(better, s->trial_scale, best->scale);
    best->min = select_f32(better, s->trial_min, best->min);
    best->error = select_f32(better, error, best->error);
}

/* Two sub-blocks at once, because a lone sum would wait on each of its additions. */
INLINE void judge_pair(struct format format, struct fit *best, const struct search *s, bool first)
{
    vf32 left = {0}, right = {0};
    for (int i = 0; i < format.sub_elems; i++) {
        left += error_at(format, &s[0], i);
        right += error_at(format, &s[1], i);
    }
    keep_if_better(&best[0], &s[0], left, first);
    keep_if_better(&best[1], &s[1], right, first);
}

/* Fits WAYS sub-blocks. A constant one keeps its first fit: scale 0, and codes of NaN, which round to 0. */
INLINE void search_fits(struct format format, struct fit *best, const vf32 *x)
{
    struct search s[WAYS];
    memset(best, 0, WAYS * sizeof *best);
    for (ptrdiff_t way = 0; way < WAYS; way++)
        start_search(format, &s[way], x + way * format.sub_elems);
    for (int way = 0; way < WAYS; way += 2)
        judge_pair(format, &best[way], &s[way], true);
    for (int trial = 0; trial < format.trials; trial++) {
        const float span = format.first_stretch + 0.1F * (float)trial + format.top_code;
        for (int way = 0; way < WAYS; way++)
            assign_codes(format, &s[way], best[way].min, span / (s[way].max - best[way].min));
        for (int way = 0; way < WAYS; way++)
            solve(format, &s[way]);
        for (int way = 0; way < WAYS; way += 2)
            judge_pair(format, &best[way], &s[way], false);
    }
}

/* Values as multiples of one f16 unit. */
struct multiples {
    vf32 unit;
    vi32 of[MAX_SUBS];
};

/* A multiple is cut to a byte, as ggml's are: that of a negative scale wraps. */
INLINE bool put_unit(struct format format, struct field field, const vf32 *values, struct multiples *out)
{
    const int subs = SUPER_BLOCK / format.sub_elems;
    vf32 max = {0};
    for (int sub = 0; sub < subs; sub++)
        max = max_f32(values[sub], max);
    const vf32 inverse = ratio_or_zero(splat_f32(format.top_multiple), max);
    for (int sub = 0; sub < subs; sub++)
        out->of[sub] = (vi32)(inverse * values[sub] + ROUNDER) & 0xFF;
    return put_scale(field, max / format.top_multiple, &out->unit);
}

struct batch {
    vf32 x[SUPER_BLOCK];
    struct fit fits[MAX_SUBS];
    struct multiples scales, offsets;
    vu32 codes[SUPER_BLOCK / 4];
};

INLINE bool fit_batch(struct format format, struct batch *b, const uint8_t *src, struct field scale_unit,
                      struct field offset_unit)
{
    const ptrdiff_t subs = SUPER_BLOCK / format.sub_elems;
    vf32 scales[MAX_SUBS], offsets[MAX_SUBS];
    if (!load_batch(b->x, src, SUPER_BLOCK))
        return false;
    for (ptrdiff_t sub = 0; sub < subs; sub += WAYS)
        search_fits(format, b->fits + sub, b->x + sub * format.sub_elems);
    for (ptrdiff_t sub = 0; sub < subs; sub++) {
        scales[sub] = b->fits[sub].scale;
        offsets[sub] = -b->fits[sub].min;
    }
    return put_unit(format, scale_unit, scales, &b->scales) &&
           put_unit(format, offset_unit, offsets, &b->offsets);
}

/* Rounds again for the scales as stored. Where one has become zero, the search's codes stay. */
INLINE void final_codes(struct format format, struct batch *b)
{
    for (ptrdiff_t sub = 0; sub < SUPER_BLOCK / format.sub_elems; sub++) {
        const vf32 scale = b->scales.unit * to_f32(b->scales.of[sub]);
        const vf32 offset = b->offsets.unit * to_f32(b->offsets.of[sub]);
        const vf32 *x = b->x + sub * format.sub_elems;
        const struct fit *fit = &b->fits[sub];
        const bool any_zero = any_lane(scale == 0);
        UNROLL_BLOCK
        for (int i = 0; i < format.sub_elems; i++) {
            vf32 code = (x[i] + offset) / scale;
            if (any_zero)
                code = select_f32(scale == 0, fit->density * (x[i] - fit->origin), code);
            code = nearest_level(code, 0, format.top_code);
            set_code(b->codes + sub * format.sub_elems / 4, i, to_i32(code));
        }
    }
}

BLOCK_ENCODER(q2_k, DT_Q2_K)
{
    struct batch b;
    vu32 pairs[MAX_SUBS / 4];
    if (!fit_batch(Q2_K, &b, src, FIELD(out, scale), FIELD(out, min_scale)))
        return false;
    UNROLL
    for (int sub = 0; sub < MAX_SUBS; sub++) {
        const vi32 pair = (b.scales.of[sub] | b.offsets.of[sub] << 4) & 0xFF;
        set_code(pairs, sub, pair);
        b.scales.of[sub] = pair & 15;
        b.offsets.of[sub] = pair >> 4;
    }
    put_words(FIELD(out, sub_scales), pairs);
    final_codes(Q2_K, &b);
    put_bits(FIELD(out, codes), b.codes, 32, 0, 2);
    return true;
}

INLINE void cap_to_six_bits(vu32 *words, struct multiples *multiples)
{
    UNROLL
    for (int sub = 0; sub < 8; sub++) {
        multiples->of[sub] = min_i32(multiples->of[sub], splat_i32(63));
        set_code(words, sub, multiples->of[sub]);
    }
}

/* Bytes 0-3 hold scales 0-3, and bytes 4-7 offsets 0-3. The other four of each have their top two bits above
 * those, and their low four in bytes 8-11. */
INLINE void put_six_bit_multiples(struct field field, struct batch *b)
{
    vu32 scales[2], offsets[2];
    cap_to_six_bits(scales, &b->scales);
    cap_to_six_bits(offsets, &b->offsets);
    const vu32 words[] = {scales[0] | (scales[1] & 0x30303030) << 2,
                          offsets[0] | (offsets[1] & 0x30303030) << 2,
                          (scales[1] & 0x0F0F0F0F) | (offsets[1] & 0x0F0F0F0F) << 4};
    put_words(field, words);
}

BLOCK_ENCODER(q4_k, DT_Q4_K)
{
    struct batch b;
    if (!fit_batch(Q4_K, &b, src, FIELD(out, scale), FIELD(out, min_scale)))
        return false;
    put_six_bit_multiples(FIELD(out, sub_scales), &b);
    final_codes(Q4_K, &b);
    put_bits(FIELD(out, nibbles), b.codes, 32, 0, 4);
    return true;
}

BLOCK_ENCODER(q5_k, DT_Q5_K)
{
    struct batch b;
    if (!fit_batch(Q5_K, &b, src, FIELD(out, scale), FIELD(out, min_scale)))
        return false;
    put_six_bit_multiples(FIELD(out, sub_scales), &b);
    final_codes(Q5_K, &b);
    put_bits(FIELD(out, nibbles), b.codes, 32, 0, 4);
    put_bits(FIELD(out, high_bits), b.codes, 32, 4, 1);
    return true;
}

KERNEL_FAMILY(encode_affine)
{
    k->from_f32[DT_Q2_K] = encode_q2_k;
    k->from_f32[DT_Q4_K] = encode_q4_k;
    k->from_f32[DT_Q5_K] = encode_q5_k;
}
