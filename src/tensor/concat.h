#pragma once

#include "tensor/tensor.h"

/* Joins one or more tensors along an axis, on which alone their shapes may differ. The dtype is theirs if
 * they share one and no block of it is split, else f32; either way a view converts each part from its own
 * dtype. */
const struct tensor *tensor_concat(struct arena *arena, const struct tensor *const *parts, size_t count,
                                   size_t axis, struct error *err);

/* With `mixed` in place of that f32, in which a rearrangement of the result would round f64 parts. */
const struct tensor *tensor_concat_via(struct arena *arena, const struct tensor *const *parts, size_t count,
                                       size_t axis, enum dtype mixed, struct error *err);
