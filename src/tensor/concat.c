#include "tensor/concat.h"

#include "convert/convert.h"

/* The elements are rounds of one run from each part, a round for each index of the axes before the joined
 * one. */
struct concat {
    struct tensor tensor;
    size_t count;
    struct concat_part {
        const struct tensor *tensor;
        uint64_t end; /* of its run, within a round */
    } * parts;
};

static size_t part_at(const struct concat *concat, uint64_t position)
{
    size_t low = 0, high = concat->count - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (concat->parts[middle].end > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool forward_concat(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                           uint8_t *out, struct error *err)
{
    const struct concat *concat = (const struct concat *)tensor;
    const uint64_t round = concat->parts[concat->count - 1].end, block = dtypes[dtype].block_elems;
    for (size_t taken; count; first += taken, count -= taken, out += dtype_bytes(dtype, taken)) {
        const uint64_t position = first % round;
        const struct concat_part *part = &concat->parts[part_at(concat, position)];
        const uint64_t start = part == concat->parts ? 0 : part[-1].end;
        taken = min_u64(count, part->end - position) / block * block;
        if (taken) {
            if (!tensor_elements(part->tensor, dtype, first / round * (part->end - start) + position - start,
                                 taken, out, err))
                return false;
            continue;
        }
        taken = block; /* which straddles two parts */
        if (!tensor_elements_via(tensor, DT_F32, dtype, first, taken, out, err))
            return false;
    }
    return true;
}

static bool check_concat(const struct tensor *tensor, struct error *err)
{
    const struct concat *concat = (const struct concat *)tensor;
    for (size_t i = 0; i < concat->count; i++)
        if (!tensor_check(concat->parts[i].tensor, err))
            return false;
    return true;
}

static uint64_t run_length(const struct tensor *part, size_t axis)
{
    uint64_t run = 1;
    for (; axis < part->rank; axis++)
        run *= part->dims[axis];
    return run;
}

static bool add_to_shape(struct shape *shape, const struct tensor *part, size_t axis, struct error *err)
{
    for (size_t i = 0; i < shape->rank; i++)
        if (part->rank != shape->rank || (i != axis && part->dims[i] != shape->dims[i]))
            return fail(err, ERR_CORRUPT, "a part of shape %.200s does not fit the others",
                        shape_to_text(part->dims, part->rank).text);
    shape->dims[axis] = min_u64(shape->dims[axis] + part->dims[axis], MAX_ELEMS + 1);
    return true;
}

static bool join_shapes(const struct tensor *const *parts, size_t count, size_t axis, enum dtype mixed,
                        struct shape *shape, enum dtype *dtype, struct error *err)
{
    *shape = tensor_shape(parts[0]);
    *dtype = parts[0]->dtype;
    if (axis >= shape->rank)
        return fail(err, ERR_CORRUPT, "a tensor of %zu axes has no axis %zu", shape->rank, axis);
    shape->dims[axis] = 0;
    for (size_t i = 0; i < count; i++) {
        if (!add_to_shape(shape, parts[i], axis, err))
            return false;
        if (parts[i]->dtype != *dtype || run_length(parts[i], axis) % dtypes[*dtype].block_elems)
            *dtype = mixed;
    }
    for (size_t i = 0; i < count; i++)
        if (!can_convert(*dtype, parts[i]->dtype))
            return fail(err, ERR_UNSUPPORTED, "%s cannot be joined with another dtype",
                        dtypes[parts[i]->dtype].name);
    return true;
}

const struct tensor *tensor_concat_via(struct arena *arena, const struct tensor *const *parts, size_t count,
                                       size_t axis, enum dtype mixed, struct error *err)
{
    static const struct tensor_kind kind = {.forward = forward_concat, .check = check_concat};
    struct shape shape;
    enum dtype dtype;
    if (!join_shapes(parts, count, axis, mixed, &shape, &dtype, err))
        return NULL;
    struct concat *concat = tensor_new(arena, sizeof *concat, &kind, dtype, &shape, err);
    if (!concat || !(concat->parts = arena_allocate(arena, count, sizeof *concat->parts, err)))
        return NULL;
    concat->count = count;
    for (uint64_t i = 0, end = 0; i < count; i++) {
        end += run_length(parts[i], axis);
        concat->parts[i] = (struct concat_part){parts[i], end};
        concat->tensor.costly |= parts[i]->costly;
        concat->tensor.sequential |= parts[i]->sequential;
    }
    return &concat->tensor;
}

const struct tensor *tensor_concat(struct arena *arena, const struct tensor *const *parts, size_t count,
                                   size_t axis, struct error *err)
{
    return tensor_concat_via(arena, parts, count, axis, DT_F32, err);
}
