#include <stdio.h>

#include "tensor/tensor.h"

bool shape_push(struct shape *shape, uint64_t dim, struct error *err)
{
    if (shape->rank == MAX_RANK)
        return fail(err, ERR_UNSUPPORTED, "more axes than the limit of %d", MAX_RANK);
    shape->dims[shape->rank++] = dim;
    return true;
}

bool shape_elems(const struct shape *shape, uint64_t *elems, struct error *err)
{
    uint64_t product = 1;
    bool empty = false;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        empty |= shape->dims[axis] == 0;
        if (!mul_fits(product, max_u64(shape->dims[axis], 1), &product) || product > MAX_ELEMS)
            return fail(err, ERR_UNSUPPORTED, "the shape %.200s is past the limit of 2^48 elements",
                        shape_to_text(shape->dims, shape->rank).text);
    }
    *elems = empty ? 0 : product;
    return true;
}

struct shape tensor_shape(const struct tensor *tensor)
{
    struct shape shape = {.rank = tensor->rank};
    memcpy(shape.dims, tensor->dims, tensor->rank * sizeof *shape.dims);
    return shape;
}

uint64_t tensor_row_length(const struct tensor *tensor)
{
    return tensor->rank ? tensor->dims[tensor->rank - 1] : 1;
}

struct shape_text shape_to_text(const uint64_t *dims, size_t rank)
{
    struct shape_text shape;
    char *end = stpcpy(shape.text, "[");
    for (size_t axis = 0; axis < rank; axis++)
        end += sprintf(end, "%s%zu", axis ? "," : "", dims[axis]);
    stpcpy(end, "]");
    return shape;
}

void *tensor_new(struct arena *arena, size_t size, const struct tensor_kind *kind, enum dtype dtype,
                 const struct shape *shape, struct error *err)
{
    uint64_t elems;
    const size_t dims_size = shape->rank * sizeof *shape->dims;
    struct tensor *tensor =
        shape_elems(shape, &elems, err) ? arena_allocate(arena, 1, size + dims_size, err) : NULL;
    if (tensor)
        *tensor = (struct tensor){kind, memcpy((char *)tensor + size, shape->dims, dims_size), elems,
                                  .rank = shape->rank, .dtype = dtype};
    return tensor;
}
