/* What MXFP4 and NVFP4 share: E2M1 codes two to a byte, and a scale for each block of a row. */
#pragma once

#include "schemes/weight.h"

/* `bytes` is the shape of the codes with each row as one axis. `scales` are the values of part 1. */
bool decode_fp4(struct weight *weight, const struct shape *bytes, const struct tensor *scales, uint64_t block,
                struct error *err);
