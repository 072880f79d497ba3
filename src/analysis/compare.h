/* How far one tensor is from another of the same shape and any dtype. */
#pragma once

#include "analysis/sweep.h"

struct comparison {
    uint64_t changed;    /* elements beyond the tolerance, the next among them */
    uint64_t non_finite; /* elements that differ and are NaN or Inf on either side */
    /* Over the elements that are finite on both sides. */
    double max_abs; /* of b - a */
    double rel_l2;  /* |b - a| / |a| */
};

/* NaN equals NaN. Between two tensors of integers the tolerance is zero. */
bool compare_tensors(const struct tensor *a, const struct tensor *b, struct tolerance tolerance,
                     const struct meter *meter, struct comparison *out, struct error *err);
