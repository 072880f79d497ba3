/* What one tensor holds. */
#pragma once

#include "analysis/sweep.h"

struct survey {
    struct census census;
    /* Indices in row-major order, for the counts that are not zero. */
    uint64_t first_nan, first_inf, first_f16_overflow;
};

/* One pass. A complex element counts as its worse half. */
bool survey_tensor(const struct tensor *tensor, const struct meter *meter, struct survey *out,
                   struct error *err);

/* Over the finite values, and meaningless without any. */
struct statistics {
    struct census census;
    uint64_t finite;
    double mean, std;
    uint64_t histogram[HISTOGRAM_BINS]; /* the bins of numpy.histogram() */
};

/* Two passes, of a tensor that is not complex. */
bool tensor_statistics(const struct tensor *tensor, struct statistics *out, struct error *err);
