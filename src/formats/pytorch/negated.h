/* The values of a tensor that torch marked as negated or conjugated. */
#pragma once

#include "tensor/tensor.h"

bool can_negate(enum dtype dtype);

const struct tensor *tensor_negated(struct arena *arena, const struct tensor *base, bool real, bool imaginary,
                                    struct error *err);
