/* A tensor as a small matrix, in which each cell keeps the most extreme of the elements that it covers. */
#pragma once

#include "convert/measures.h"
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

/* The cells row by row, for free(). Not for a complex tensor. */
extreme *find_extremes(const struct tensor *tensor, const struct grid *grid, struct error *err);

double extreme_value(const struct tensor *tensor, extreme cell);

/* The cell that holds Inf. Those below it are finite. */
extreme infinite_cell(const struct tensor *tensor);
