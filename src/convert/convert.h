/* From any dtype to any other that has kernels, by way of f32. */
#pragma once

#include <stddef.h>

#include "convert/dtype.h"

bool can_convert(enum dtype to, enum dtype from);

/* `elems` is a multiple of the block of `to`. False when one of its blocks cannot hold the values. */
bool convert(enum dtype to, uint8_t *dst, enum dtype from, const uint8_t *src, size_t elems);
