/* A tensor whose elements lie in a source in row-major order. */
#pragma once

#include "source/source.h"
#include "tensor/tensor.h"

/* Fails unless the source holds all of it. */
const struct tensor *tensor_stored(struct arena *arena, struct source *source, uint64_t offset,
                                   enum dtype dtype, const struct shape *shape, struct error *err);

/* The values of a tensor of a scalar dtype whose bytes are big-endian. */
const struct tensor *tensor_byte_swapped(struct arena *arena, const struct tensor *big_endian,
                                         struct error *err);
