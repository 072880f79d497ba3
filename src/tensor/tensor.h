/* A tensor answers one question: a range of its elements, in row-major order, as some dtype. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"
#include "convert/dtype.h"

/* NumPy and PyTorch stop at 64 axes. The element limit keeps every size in every view far below 2^63. */
enum { MAX_RANK = 64 };
#define MAX_ELEMS ((uint64_t)1 << 48)

struct shape {
    size_t rank;
    uint64_t dims[MAX_RANK];
};

struct tensor;

/* Ranges are in elements, and are whole blocks except where the tensor ends inside one. */
struct tensor_kind {
    /* Writes a range in the tensor's own dtype. Not needed if `peek` always answers. */
    bool (*compute)(const struct tensor *, uint64_t first, size_t count, uint8_t *out, struct error *);
    /* In place of `compute`, for a kind that only passes reads on: writes a range in any dtype. */
    bool (*forward)(const struct tensor *, enum dtype, uint64_t first, size_t count, uint8_t *out,
                    struct error *);
    /* Optional: the address of a range that lies in memory as it is, or NULL. */
    const uint8_t *(*peek)(const struct tensor *, uint64_t first, uint64_t count);
    /* Checks every source that the tensor is read from. */
    bool (*check)(const struct tensor *, struct error *);
    /* Optional: a matrix's transpose, where there is a better way to it than gathering the elements. */
    const struct tensor *(*transposed)(struct arena *, const struct tensor *, struct error *);
};

/* The first member of each kind's own struct. Immutable once built. */
struct tensor {
    const struct tensor_kind *kind;
    const uint64_t *dims;
    uint64_t elems;
    /* If not zero, aligned tiles of this many elements are computed at once, and cached.
     * For tensors in which a short range costs far more than its share. At most MAX_TILE_BYTES. */
    uint32_t tile_elems;
    uint8_t rank;
    uint8_t dtype;
    /* Far slower to compute than to copy, so worth computing ahead and keeping in the page cache. */
    bool costly;
    /* Cheap to read only in order, as a deflated stream is. */
    bool sequential;
};

/* Appends an axis, or fails at MAX_RANK. */
bool shape_push(struct shape *shape, uint64_t dim, struct error *err);
/* Fails past MAX_ELEMS, which also bounds the axes of an empty tensor. */
bool shape_elems(const struct shape *shape, uint64_t *elems, struct error *err);
struct shape tensor_shape(const struct tensor *tensor);
/* The length of the last axis; 1 for a scalar. */
uint64_t tensor_row_length(const struct tensor *tensor);

/* "[768,2304]", for messages and listings. */
struct shape_text {
    char text[MAX_RANK * 21 + 3];
};
struct shape_text shape_to_text(const uint64_t *dims, size_t rank);

/* Allocates a kind's struct of `size` bytes and fills its first member. */
void *tensor_new(struct arena *arena, size_t size, const struct tensor_kind *kind, enum dtype dtype,
                 const struct shape *shape, struct error *err);

/* Any range of the bytes that the tensor has as `dtype`, for which can_convert() must hold. */
bool tensor_read(const struct tensor *tensor, enum dtype dtype, uint64_t offset, size_t length, uint8_t *out,
                 struct error *err);

/* For a tensor that is built on another: a range of elements, in whole blocks of `dtype`, with the sources
 * left for the outermost tensor's `check`. */
bool tensor_elements(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                     uint8_t *out, struct error *err);

/* The same, read as `via` and then converted. */
bool tensor_elements_via(const struct tensor *tensor, enum dtype via, enum dtype dtype, uint64_t first,
                         size_t count, uint8_t *out, struct error *err);

static inline const uint8_t *tensor_peek(const struct tensor *tensor, uint64_t first, uint64_t count)
{
    return tensor->kind->peek ? tensor->kind->peek(tensor, first, count) : NULL;
}

static inline bool tensor_check(const struct tensor *tensor, struct error *err)
{
    return tensor->kind->check(tensor, err);
}
