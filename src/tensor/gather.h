/* Copies a range of a strided arrangement out of its base, in an order that suits the base's memory. */
#pragma once

#include "tensor/tensor.h"

/* Without axes of one element, and with neighbours merged where they step as one. It has at least one axis.
 */
struct arrangement {
    const struct tensor *base;
    uint64_t offset;
    size_t rank;
    struct axis {
        uint64_t length, stride;
    } axes[MAX_RANK];
};

void arrange(struct arrangement *out, const struct tensor *base, uint64_t offset, size_t rank,
             const uint64_t *dims, const uint64_t *strides);

/* The range that is efficient to gather at once, or zero if any is. */
uint32_t gather_tile_elems(const struct arrangement *arrangement, enum dtype dtype);

/* `dtype` is the base's or f32. It has blocks only if the last axis is whole blocks at stride 1. */
bool gather(const struct arrangement *arrangement, enum dtype dtype, uint64_t first, size_t count,
            uint8_t *out, struct error *err);
