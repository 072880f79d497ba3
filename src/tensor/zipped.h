#pragma once

#include "source/member.h"
#include "tensor/tensor.h"

/* A tensor whose elements lie in row-major order from byte `offset` of a zip member, stored or deflated.
 * Fails unless the member holds all of it. */
const struct tensor *tensor_zipped(struct arena *arena, const struct member *member, uint64_t offset,
                                   enum dtype dtype, const struct shape *shape, struct error *err);
