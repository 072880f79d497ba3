/* The arithmetic of every scheme, as an f32 tensor: (code - zero) * scale, with a grid of scales. */
#pragma once

#include "schemes/unpacked.h"

/* With an index, a row's scales are read all at once. Groups of 16 across 65,536 inputs still fit. */
enum { MAX_INDEXED_GROUPS = PIECE_ELEMS };

/* How the positions along one axis share scales. */
struct grid_axis {
    uint64_t length, groups;
    uint64_t block;             /* position i is in group i / block... */
    const struct tensor *index; /* ...or index[i], if there is this i32 tensor */
};

/* The codes are a stack of matrices of rows x columns, and the scales and zeros a stack of their groups. Only
 * the counts of their elements matter, which the caller has checked. */
struct scaling {
    const struct tensor *codes, *scales;
    const struct tensor *zeros; /* optional */
    struct grid_axis rows, columns;
    float factor; /* if not 0, multiplies the result */
    bool divides; /* code / scale instead, for rows that are one group */
};

/* Blocks of `block` positions, the last perhaps short. A block of 0 is the whole axis. */
struct grid_axis blocks_of(uint64_t length, uint64_t block);

/* Fails, leaving `err` as it is, if `codes` or `scales` is NULL. */
const struct tensor *tensor_scaled(struct arena *arena, const struct scaling *scaling,
                                   const struct shape *shape, struct error *err);

/* The transpose of one matrix, whose codes and zeros are from tensor_unpacked(). Both directions are read
 * without transposing any f32. */
const struct tensor *tensor_scaled_transposed(struct arena *arena, const struct scaling *stored,
                                              struct error *err);
