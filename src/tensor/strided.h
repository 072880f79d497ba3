/* Tensors that rearrange another's elements. Each keeps the base's dtype unless it splits the base's blocks,
 * and is then f32. */
#pragma once

#include "tensor/tensor.h"

/* Element (i, j...) is element `offset + i * strides[0] + j * strides[1]...` of the flattened base.
 * Fails if any lies outside it. Zero strides may expand the base, up to MAX_EXPANDED_ELEMS. */
const struct tensor *tensor_strided(struct arena *arena, const struct tensor *base, uint64_t offset,
                                    const struct shape *shape, const uint64_t *strides, struct error *err);

/* A causal mask expanded over 128 heads of 128k positions has 2^41 elements. */
#define MAX_EXPANDED_ELEMS ((uint64_t)1 << 42)

/* The caller has checked the arguments of these against the shape. */
const struct tensor *tensor_reshape(struct arena *arena, const struct tensor *base, const struct shape *shape,
                                    struct error *err);
/* Axis i of the result is axis order[i] of the base. */
const struct tensor *tensor_permute(struct arena *arena, const struct tensor *base, const size_t *order,
                                    struct error *err);
const struct tensor *tensor_reverse_axes(struct arena *arena, const struct tensor *base, struct error *err);
/* The box of `shape` whose first corner is `starts`. */
const struct tensor *tensor_slice(struct arena *arena, const struct tensor *base, const uint64_t *starts,
                                  const struct shape *shape, struct error *err);
