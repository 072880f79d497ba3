/* The tensors of a big-endian GGUF file. In a block, only the scales are swapped. */
#pragma once

#include "tensor/tensor.h"

/* False for blocks with other fields of several bytes, whose order no writer defines. */
bool gguf_can_swap(enum dtype dtype);

const struct tensor *gguf_swapped(struct arena *arena, const struct tensor *big_endian, struct error *err);
