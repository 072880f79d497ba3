#include "tensor/strided.h"

#include "tensor/gather.h"

struct strided {
    struct tensor tensor;
    const struct tensor *base;
    uint64_t offset;
    uint64_t strides[];
};

static bool compute_strided(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                            struct error *err)
{
    const struct strided *strided = (const struct strided *)tensor;
    struct arrangement arrangement;
    arrange(&arrangement, strided->base, strided->offset, tensor->rank, tensor->dims, strided->strides);
    return gather(&arrangement, tensor->dtype, first, count, out, err);
}

static bool forward_contiguous(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                               uint8_t *out, struct error *err)
{
    const struct strided *strided = (const struct strided *)tensor;
    if (dtype == strided->base->dtype && dtype != tensor->dtype && dtypes[dtype].block_elems > 1)
        return tensor_elements_via(tensor, DT_F32, dtype, first, count, out,
                                   err); /* its blocks are not the base's */
    return tensor_elements(strided->base, dtype, strided->offset + first, count, out, err);
}

static const uint8_t *peek_contiguous(const struct tensor *tensor, uint64_t first, uint64_t count)
{
    const struct strided *strided = (const struct strided *)tensor;
    return tensor->dtype == strided->base->dtype ? tensor_peek(strided->base, strided->offset + first, count)
                                                 : NULL;
}

static bool check_strided(const struct tensor *tensor, struct error *err)
{
    return tensor_check(((const struct strided *)tensor)->base, err);
}

static const struct tensor_kind gathered_kind = {.compute = compute_strided, .check = check_strided};
static const struct tensor_kind contiguous_kind = {
    .forward = forward_contiguous, .peek = peek_contiguous, .check = check_strided};

static bool check_extent(const struct tensor *base, uint64_t offset, const struct shape *shape,
                         const uint64_t *strides, uint64_t elems, struct error *err)
{
    uint64_t last = offset, reach;
    bool fits = true;
    for (size_t i = 0; i < shape->rank; i++)
        fits = fits && mul_fits(shape->dims[i] - 1, strides[i], &reach) && add_fits(last, reach, &last);
    if (!fits || last >= base->elems)
        return fail(err, ERR_CORRUPT, "its offset and strides reach past the %zu elements of its storage",
                    base->elems);
    return elems <= max_u64(base->elems, MAX_EXPANDED_ELEMS) ||
           fail(err, ERR_UNSUPPORTED, "it expands %zu stored elements to %zu, past the limit of 2^42",
                base->elems, elems);
}

/* ggml's blocks must also not span rows; blocks of a few packed floats may. */
static bool keeps_blocks(const struct arrangement *arrangement, const struct shape *shape)
{
    const struct dtype_info *dtype = &dtypes[arrangement->base->dtype];
    const struct axis *last = &arrangement->axes[arrangement->rank - 1];
    uint64_t multiples = arrangement->offset | last->length | (last->stride != 1);
    for (const struct axis *axis = arrangement->axes; axis < last; axis++)
        multiples |= axis->stride;
    if (dtype->class == CLASS_BLOCK)
        multiples |= shape->rank ? shape->dims[shape->rank - 1] : 1;
    return multiples % dtype->block_elems == 0;
}

const struct tensor *tensor_strided(struct arena *arena, const struct tensor *base, uint64_t offset,
                                    const struct shape *shape, const uint64_t *strides, struct error *err)
{
    uint64_t elems;
    if (!shape_elems(shape, &elems, err) ||
        (elems && !check_extent(base, offset, shape, strides, elems, err)))
        return NULL;
    struct arrangement arrangement;
    arrange(&arrangement, base, offset, shape->rank, shape->dims, strides);
    const bool contiguous = elems == 0 || (arrangement.rank == 1 && arrangement.axes[0].stride == 1);
    const enum dtype dtype = keeps_blocks(&arrangement, shape) ? base->dtype : DT_F32;
    const size_t strides_size = shape->rank * sizeof *strides;
    struct strided *strided = tensor_new(arena, sizeof *strided + strides_size,
                                         contiguous ? &contiguous_kind : &gathered_kind, dtype, shape, err);
    if (!strided)
        return NULL;
    strided->base = base;
    strided->offset = offset;
    memcpy(strided->strides, strides, strides_size);
    strided->tensor.tile_elems = contiguous ? 0 : gather_tile_elems(&arrangement, dtype);
    strided->tensor.costly = base->costly;
    return &strided->tensor;
}

static void row_major_strides(const uint64_t *dims, size_t rank, uint64_t *strides)
{
    for (uint64_t stride = 1; rank-- > 0; stride *= dims[rank])
        strides[rank] = stride;
}

/* A view of a strided tensor is a view of its base: one gather instead of two, or none if they cancel. */
static const struct tensor *unwrap(const struct tensor *tensor, uint64_t *offset, uint64_t *strides)
{
    if (tensor->kind != &gathered_kind && tensor->kind != &contiguous_kind) {
        *offset = 0;
        row_major_strides(tensor->dims, tensor->rank, strides);
        return tensor;
    }
    const struct strided *strided = (const struct strided *)tensor;
    *offset = strided->offset;
    memcpy(strides, strided->strides, tensor->rank * sizeof *strides);
    return strided->base;
}

const struct tensor *tensor_reshape(struct arena *arena, const struct tensor *base, const struct shape *shape,
                                    struct error *err)
{
    uint64_t strides[MAX_RANK];
    row_major_strides(shape->dims, shape->rank, strides);
    return tensor_strided(arena, base, 0, shape, strides, err);
}

const struct tensor *tensor_permute(struct arena *arena, const struct tensor *base, const size_t *order,
                                    struct error *err)
{
    if (base->kind->transposed && base->rank == 2 && order[0] == 1)
        return base->kind->transposed(arena, base, err);
    uint64_t offset, strides[MAX_RANK], permuted[MAX_RANK];
    const struct tensor *storage = unwrap(base, &offset, strides);
    struct shape shape = {.rank = base->rank};
    for (size_t i = 0; i < shape.rank; i++) {
        shape.dims[i] = base->dims[order[i]];
        permuted[i] = strides[order[i]];
    }
    return tensor_strided(arena, storage, offset, &shape, permuted, err);
}

const struct tensor *tensor_reverse_axes(struct arena *arena, const struct tensor *base, struct error *err)
{
    size_t order[MAX_RANK];
    for (size_t i = 0; i < base->rank; i++)
        order[i] = base->rank - 1 - i;
    return base->rank < 2 ? base : tensor_permute(arena, base, order, err);
}

const struct tensor *tensor_slice(struct arena *arena, const struct tensor *base, const uint64_t *starts,
                                  const struct shape *shape, struct error *err)
{
    uint64_t offset, strides[MAX_RANK] = {0};
    const struct tensor *storage = unwrap(base, &offset, strides);
    for (size_t i = 0; i < base->rank; i++)
        offset += starts[i] * strides[i];
    return tensor_strided(arena, storage, offset, shape, strides, err);
}
