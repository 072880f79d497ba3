/* The f32 values of torch's affine quantized tensors, rounded as its dequantize() rounds them. */
#pragma once

#include "tensor/tensor.h"

const struct tensor *dequantized_per_tensor(struct arena *arena, const struct tensor *codes, double scale,
                                            int64_t zero_point, struct error *err);

/* Fails unless there is a scale and a zero point for each index of the axis. */
const struct tensor *dequantized_per_channel(struct arena *arena, const struct tensor *codes,
                                             const struct tensor *scales, const struct tensor *zero_points,
                                             uint64_t axis, struct error *err);
