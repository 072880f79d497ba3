/* The kernels that reduce values to a few numbers. Sums are in f64 and in one order at every level. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The least magnitude that rounds to Inf in f16: halfway from 65504 to 2^16. */
#define F16_OVERFLOW 65520.0F

/* A bin is one bit of a 32-bit lane. */
enum { HISTOGRAM_BINS = 32 };

struct census {
    uint64_t nan, inf, zeros;
    uint64_t f16_overflow; /* finite values that f16 turns into Inf */
    double min, max;       /* of the finite values; Inf and -Inf without any */
};

struct deviations {
    double sum, squares;
};

/* b is near a when |b - a| <= absolute + relative * |a|. */
struct tolerance {
    double absolute, relative;
};

/* NaN equals NaN. */
struct distance {
    uint64_t changed;    /* not within the tolerance, the next among them */
    uint64_t non_finite; /* pairs that differ and have NaN or Inf */
    /* Over the pairs that have neither. The squares of f64 can overflow. */
    double largest, error_squares, a_squares;
};

/* A float's first 32 bits with the sign moved last. As integers these order by magnitude, then Inf, then NaN.
 */
typedef uint32_t extreme;

/* For values of one type, and counts below 2^31. */
struct measures {
    struct census (*census)(const uint8_t *values, size_t count);
    /* Of (value - center) * scale, for finite values. `scale` is a power of two that keeps the squares of f64
     * in range. */
    struct deviations (*deviations)(const uint8_t *values, size_t count, double center, double scale);
    /* Adds each finite value to the last bin whose lower edge it reaches. Edges ascend. */
    void (*histogram)(const uint8_t *values, size_t count, const double *edges, uint64_t *bins);
    struct distance (*distance)(const uint8_t *a, const uint8_t *b, size_t count, struct tolerance tolerance);
    /* Raises cells[(skip + i) / run] to value i where that is more extreme. `skip` is below `run`. */
    void (*raise_cells)(extreme *cells, const uint8_t *values, size_t count, size_t skip, size_t run);
};
