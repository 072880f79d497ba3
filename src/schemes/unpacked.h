/* Codes that are packed into another tensor's bytes, as an f32 tensor. */
#pragma once

#include "convert/bit_fields.h"
#include "tensor/tensor.h"

/* As f32, these stay in the L1 cache from unpacking through scaling. */
enum { PIECE_ELEMS = 4096 };

/* The caller has checked that `words` is large enough for the shape. */
struct packing {
    const struct tensor *words;
    /* Optional, for nibbles along rows: the 16 values that they stand for. */
    const struct tensor *table;
    struct bit_fields fields;
    /* Each column is a stream of bits in 32-bit words. Else each row is one, in words of any size. */
    bool down_columns;
};

const struct tensor *tensor_unpacked(struct arena *arena, const struct packing *packing,
                                     const struct shape *shape, struct error *err);

/* Of a matrix from tensor_unpacked() with 32-bit words. It transposes the words, which are far smaller. */
const struct tensor *unpacked_transposed(struct arena *arena, const struct tensor *unpacked,
                                         struct error *err);

/* Bytes of two E2M1 floats, the low nibble first, as one long row. */
const struct tensor *tensor_e2m1(struct arena *arena, const struct tensor *bytes, struct error *err);

/* Bytes that stand for 2^(byte - 127). */
const struct tensor *tensor_e8m0(struct arena *arena, const struct tensor *bytes, struct error *err);
