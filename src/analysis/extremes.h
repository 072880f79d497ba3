/* A tensor as a small matrix, in which each cell keeps the most extreme of the elements that it covers. */
#pragma once

#include <stdatomic.h>

#include "tensor/tensor.h"

/* One axis of the matrix. */
struct reduction {
    uint64_t elems, elems_per_cell;
    size_t cells;
};

struct grid {
    struct reduction rows, columns;
};

/* The axes are split into rows and columns where that comes nearest to a square. An empty tensor has one
 * cell. */
struct grid grid_of(const struct tensor *tensor, size_t max_side);

/* A float's first 32 bits with the sign moved last. As integers these order by magnitude, then Inf, then NaN.
 */
typedef _Atomic uint32_t extreme;

/* The cells row by row, for free(). Not for a complex tensor. */
extreme *find_extremes(const struct tensor *tensor, const struct grid *grid, struct error *err);

double extreme_value(const struct tensor *tensor, uint32_t cell);
