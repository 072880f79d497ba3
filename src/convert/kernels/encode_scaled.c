/* Encoders for q3_k, q6_k, iq4_nl and iq4_xs. In each sub-block, weight = scale * level, where the levels are
 * integers around zero or the IQ4 codebook. A weight's importance is its square. */
#include "convert/iq4_values.h"
#include "convert/kernels/encode.h"

enum { K_SUB_ELEMS = 16, K_SUBS = SUPER_BLOCK / K_SUB_ELEMS, XS_SUBS = SUPER_BLOCK / SMALL_BLOCK };

/* ggml takes anything smaller for zero. */
INLINE vi32 is_significant(vf32 values)
{
    return abs_f32(values) >= 1e-15F;
}

/* Sums over a sub-block, of importance w, level l and weight x. The best scale is wlx / wll. */
struct moments {
    vf32 wlx, wll;
};

INLINE struct moments add_level(struct moments sums, vf32 x, vf32 level)
{
    const vf32 w = x * x;
    return (struct moments){sums.wlx + w * x * level, sums.wll + w * level * level};
}

/* The best of the trials so far. Its levels are the nearest to x * density. */
struct fit {
    vf32 density, scale, merit;
};

INLINE struct fit fit_of(vf32 density, struct moments sums)
{
    const vf32 scale = ratio_or_zero(sums.wlx, sums.wll);
    return (struct fit){density, scale, scale * sums.wlx};
}

INLINE void keep_better(struct fit *best, vf32 density, struct moments sums)
{
    const vi32 better = (sums.wll > 0) & (sums.wlx * sums.wlx > best->merit * sums.wll);
    const struct fit trial = fit_of(density, sums);
    best->density = select_f32(better, trial.density, best->density);
    best->scale = select_f32(better, trial.scale, best->scale);
    best->merit = select_f32(better, trial.merit, best->merit);
}

/* A batch of q3_k or q6_k. An insignificant sub-block has scale 0 and the lowest level throughout. */
struct batch {
    vf32 x[SUPER_BLOCK], levels[SUPER_BLOCK], scales[K_SUBS];
    vi32 significant[K_SUBS];
    vu32 codes[SUPER_BLOCK / 4];
};

/* Turns the scales into multiples of one f16 unit, with the peak at -half. All are 0 outside `used`. */
INLINE bool put_unit(struct field field, struct batch *b, vf32 peak, vi32 used, float half, vi32 *multiples)
{
    const vf32 inverse = keep_f32(used, -half / peak);
    vf32 unit;
    if (!put_scale(field, inverse_or_zero(inverse), &unit))
        return false;
    for (int sub = 0; sub < K_SUBS; sub++) {
        const vf32 multiple = small_level(inverse * b->scales[sub], -half, half - 1);
        multiples[sub] = to_i32(multiple);
        b->scales[sub] = unit * multiple;
    }
    return true;
}

/* Rounds again for the scales as stored. Where one has become zero, the search's levels stay. */
INLINE void final_codes(struct batch *b, float half)
{
    for (ptrdiff_t sub = 0; sub < K_SUBS; sub++) {
        const vf32 scale = b->scales[sub];
        const vf32 *x = b->x + sub * K_SUB_ELEMS, *levels = b->levels + sub * K_SUB_ELEMS;
        UNROLL
        for (int i = 0; i < K_SUB_ELEMS; i++) {
            const vf32 code = select_f32(scale == 0, keep_f32(b->significant[sub], levels[i] + half),
                                         nearest_level(x[i] / scale, -half, half - 1) + half);
            set_code(b->codes + sub * K_SUB_ELEMS / 4, i, to_i32(code));
        }
    }
}

INLINE struct moments try_levels(vf32 *restrict levels, const vf32 *restrict x, vf32 density, float half)
{
    struct moments sums = {0};
    for (int i = 0; i < K_SUB_ELEMS; i++) {
        levels[i] = small_level(density * x[i], -half, half - 1);
        sums = add_level(sums, x[i], levels[i]);
    }
    return sums;
}

/* Tries the peak at -32, then from -31.1 to -32.9. Trials are independent, so a few share each pass. */
INLINE void search_q6_k(struct batch *b, ptrdiff_t sub)
{
    enum { AT_ONCE = 3 };
    static const float tenths[] = {-9, -8, -7, -6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    const vf32 *x = b->x + sub * K_SUB_ELEMS, peak = signed_peak(x, K_SUB_ELEMS);
    struct fit best = fit_of(-32 / peak, try_levels(b->levels + sub * K_SUB_ELEMS, x, -32 / peak, 32));
    for (size_t first = 0; first < COUNT_OF(tenths); first += AT_ONCE) {
        vf32 densities[AT_ONCE];
        struct moments sums[AT_ONCE];
        UNROLL
        for (int n = 0; n < AT_ONCE; n++) {
            densities[n] = -(32 + 0.1F * tenths[first + n]) / peak;
            sums[n].wlx = sums[n].wll = splat_f32(0);
        }
        for (int i = 0; i < K_SUB_ELEMS; i++) {
            UNROLL
            for (int n = 0; n < AT_ONCE; n++)
                sums[n] = add_level(sums[n], x[i], small_level(densities[n] * x[i], -32, 31));
        }
        UNROLL
        for (int n = 0; n < AT_ONCE; n++)
            keep_better(&best, densities[n], sums[n]);
    }
    try_levels(b->levels + sub * K_SUB_ELEMS, x, best.density, 32);
    b->significant[sub] = is_significant(peak);
    b->scales[sub] = keep_f32(b->significant[sub], best.scale);
}

BLOCK_ENCODER(q6_k, DT_Q6_K)
{
    struct batch b;
    vi32 multiples[K_SUBS];
    vu32 bytes[K_SUBS / 4];
    if (!load_batch(b.x, src, SUPER_BLOCK))
        return false;
    for (int sub = 0; sub < K_SUBS; sub++)
        search_q6_k(&b, sub);
    const vf32 peak = signed_peak(b.scales, K_SUBS);
    if (!put_unit(FIELD(out, scale), &b, peak, is_significant(peak), 128, multiples))
        return false;
    UNROLL
    for (int sub = 0; sub < K_SUBS; sub++) {
        set_code(bytes, sub, multiples[sub] & 0xFF);
        b.significant[sub] &= is_significant(peak);
    }
    put_words(FIELD(out, sub_scales), bytes);
    final_codes(&b, 32);
    put_bits(FIELD(out, nibbles), b.codes, 64, 0, 4);
    put_bits(FIELD(out, high_bits), b.codes, 32, 4, 2);
    return true;
}

/* Another level for one weight of q3_k, and the sums without that weight. */
struct move {
    struct moments rest;
    vf32 level;
    vi32 wanted;
};

INLINE struct move propose_move(struct moments sums, vf32 x, vf32 level)
{
    const vf32 w = x * x;
    const struct moments rest = {sums.wlx - w * x * level, sums.wll - w * level * level};
    const vf32 proposed = nearest_level(x * rest.wll / rest.wlx, -4, 3);
    return (struct move){rest, proposed, (rest.wlx > 0) & (proposed != level)};
}

/* Makes the move in the lanes where it fits better, and says whether there were any. */
INLINE bool make_move(const struct move *move, struct moments *sums, vf32 x, vf32 *level)
{
    const struct moments moved = add_level(move->rest, x, move->level);
    const vi32 better = move->wanted & (moved.wll > 0) &
                        (moved.wlx * moved.wlx * sums->wll > sums->wlx * sums->wlx * moved.wll);
    *level = select_f32(better, move->level, *level);
    sums->wlx = select_f32(better, moved.wlx, sums->wlx);
    sums->wll = select_f32(better, moved.wll, sums->wll);
    return any_lane(better);
}

/* Offers a move to each weight of the sub-blocks in the set `active`; gives the set of those that changed.
 * A move depends on the one before it, so the inner loops run across sub-blocks. */
INLINE unsigned refine_q3_k(struct batch *b, struct moments *sums, unsigned active)
{
    unsigned changed = 0;
    for (int i = 0; i < K_SUB_ELEMS; i++) {
        struct move moves[K_SUBS];
        unsigned wanted = 0;
        for (unsigned left = active; left; left &= left - 1) {
            const int sub = __builtin_ctz(left), at = sub * K_SUB_ELEMS + i;
            moves[sub] = propose_move(sums[sub], b->x[at], b->levels[at]);
            wanted |= (unsigned)any_lane(moves[sub].wanted) << sub;
        }
        for (; wanted; wanted &= wanted - 1) {
            const int sub = __builtin_ctz(wanted), at = sub * K_SUB_ELEMS + i;
            changed |= (unsigned)make_move(&moves[sub], &sums[sub], b->x[at], &b->levels[at]) << sub;
        }
    }
    return changed;
}

INLINE void search_q3_k(struct batch *b)
{
    struct moments sums[K_SUBS];
    for (ptrdiff_t sub = 0; sub < K_SUBS; sub++) {
        const vf32 *x = b->x + sub * K_SUB_ELEMS, peak = signed_peak(x, K_SUB_ELEMS);
        b->significant[sub] = is_significant(peak);
        sums[sub] = try_levels(b->levels + sub * K_SUB_ELEMS, x, -4 / peak, 4);
    }
    unsigned active = (1U << K_SUBS) - 1;
    for (int round = 0; round < 5 && active; round++)
        active = refine_q3_k(b, sums, active);
    for (int sub = 0; sub < K_SUBS; sub++)
        b->scales[sub] = keep_f32(b->significant[sub], ratio_or_zero(sums[sub].wlx, sums[sub].wll));
}

BLOCK_ENCODER(q3_k, DT_Q3_K)
{
    struct batch b;
    vi32 multiples[K_SUBS];
    vu32 bytes[K_SUBS / 4];
    if (!load_batch(b.x, src, SUPER_BLOCK))
        return false;
    search_q3_k(&b);
    const vf32 peak = signed_peak(b.scales, K_SUBS);
    if (!put_unit(FIELD(out, scale), &b, peak, peak != 0, 32, multiples))
        return false;
    UNROLL
    for (int sub = 0; sub < K_SUBS; sub++)
        set_code(bytes, sub, (multiples[sub] + 32) & (peak != 0));
    put_bits((struct field){out->sub_scales, 8, sizeof *out}, bytes, 8, 0, 4);
    put_bits((struct field){out->sub_scales + 8, 4, sizeof *out}, bytes, 4, 4, 2);
    final_codes(&b, 4);
    put_bits(FIELD(out, codes), b.codes, 32, 0, 2);
    put_bits(FIELD(out, high_bits), b.codes, 32, 2, 1);
    return true;
}

/* The nearest entry of the codebook; a tie goes up. Cut the line into cells 14 wide, the nth around 14 * (n
 * - 7.36), the outer two unbounded: cell n holds just the midpoint between entries n and n + 1, well clear of
 * its edges. */
INLINE vi32 iq4_code(vf32 values)
{
    float midpoints[16] = {0};
    UNROLL
    for (int i = 0; i < 15; i++)
        midpoints[i] = (iq4_values[i] + iq4_values[i + 1]) / 2;
    const vi32 zero = (vi32)splat_f32(ROUNDER);
    const vi32 cell =
        min_i32(max_i32((vi32)(values * (1.0F / 14) + 7.36F + ROUNDER), zero), zero + 14) - zero;
    return cell - (values >= lookup16(midpoints, cell));
}

INLINE struct moments try_codebook(const vf32 *x, vf32 density)
{
    struct moments sums = {0};
    for (int i = 0; i < SMALL_BLOCK; i++) {
        const vf32 level = lookup16(iq4_values, iq4_code(density * x[i])), wl = x[i] * x[i] * level;
        sums = (struct moments){sums.wlx + wl * x[i], sums.wll + wl * level};
    }
    return sums;
}

/* Tries the peak at 127, then from -134 to -120, and gives the best scale. */
static vf32 search_iq4(const vf32 *x)
{
    const vf32 peak = signed_peak(x, SMALL_BLOCK), first = 1 / (peak / 127);
    struct fit best = fit_of(first, try_codebook(x, first));
    for (int level = -134; level <= -120; level++) {
        const vf32 density = (float)level / peak;
        keep_better(&best, density, try_codebook(x, density));
    }
    return keep_f32(is_significant(peak), best.scale);
}

INLINE void iq4_codes(vu32 *codes, const vf32 *x, vf32 scale)
{
    const vf32 inverse = inverse_or_zero(scale);
    UNROLL_BLOCK
    for (int i = 0; i < SMALL_BLOCK; i++)
        set_code(codes, i, iq4_code(inverse * x[i]));
}

BLOCK_ENCODER(iq4_nl, DT_IQ4_NL)
{
    vf32 x[SMALL_BLOCK], stored;
    vu32 codes[SMALL_BLOCK / 4];
    if (!load_batch(x, src, SMALL_BLOCK))
        return false;
    const vf32 scale = search_iq4(x);
    iq4_codes(codes, x, scale);
    put_bits(FIELD(out, nibbles), codes, 16, 0, 4);
    return put_scale(FIELD(out, scale), scale, &stored);
}

BLOCK_ENCODER(iq4_xs, DT_IQ4_XS)
{
    vf32 x[SUPER_BLOCK], scales[XS_SUBS], stored;
    vu32 codes[SUPER_BLOCK / 4], low = {0}, high = {0};
    if (!load_batch(x, src, SUPER_BLOCK))
        return false;
    for (ptrdiff_t sub = 0; sub < XS_SUBS; sub++)
        scales[sub] = search_iq4(x + sub * SMALL_BLOCK);
    const vf32 unit = -signed_peak(scales, XS_SUBS) / 32, inverse = inverse_or_zero(unit);
    for (ptrdiff_t sub = 0; sub < XS_SUBS; sub++) {
        const vf32 multiple = small_level(inverse * scales[sub], -32, 31);
        const vu32 biased = (vu32)to_i32(multiple + 32);
        low |= (biased & 15) << (int)(4 * sub);
        high |= biased >> 4 << (int)(2 * sub);
        iq4_codes(codes + sub * SMALL_BLOCK / 4, x + sub * SMALL_BLOCK, unit * multiple);
    }
    put_words(FIELD(out, sub_scales_low), &low);
    put_words(FIELD(out, sub_scales_high), &high);
    put_bits(FIELD(out, nibbles), codes, 16, 0, 4);
    return put_scale(FIELD(out, scale), unit, &stored);
}

KERNEL_FAMILY(encode_scaled)
{
    k->from_f32[DT_Q3_K] = encode_q3_k;
    k->from_f32[DT_Q6_K] = encode_q6_k;
    k->from_f32[DT_IQ4_NL] = encode_iq4_nl;
    k->from_f32[DT_IQ4_XS] = encode_iq4_xs;
}
