#include "tensor/zipped.h"

#include "source/inflate.h"
#include "tensor/stored.h"

struct deflated {
    struct tensor tensor;
    struct member member;
    uint64_t offset;
};

static bool compute_deflated(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                             struct error *err)
{
    const struct deflated *deflated = (const struct deflated *)tensor;
    const struct member *member = &deflated->member;
    if (inflate_range(member, deflated->offset + dtype_bytes(tensor->dtype, first),
                      dtype_bytes(tensor->dtype, count), out, err))
        return true;
    /* A source that changed looks like damage, and is the better explanation. */
    return source_check(member->source, err) &&
           fail_within(err, "%s: zip member at offset %zu", member->source->path, member->offset);
}

static bool check_deflated(const struct tensor *tensor, struct error *err)
{
    return source_check(((const struct deflated *)tensor)->member.source, err);
}

const struct tensor *tensor_zipped(struct arena *arena, const struct member *member, uint64_t offset,
                                   enum dtype dtype, const struct shape *shape, struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_deflated, .check = check_deflated};
    uint64_t elems;
    if (!shape_elems(shape, &elems, err))
        return NULL;
    if (!range_within(offset, dtype_bytes(dtype, elems), member->size)) {
        set_error(err, ERR_CORRUPT, "its %zu bytes at offset %zu pass the end of a zip member of %zu bytes",
                  dtype_bytes(dtype, elems), offset, member->size);
        return NULL;
    }
    if (!member->deflated)
        return tensor_stored(arena, member->source, member->offset + offset, dtype, shape, err);
    struct deflated *deflated = tensor_new(arena, sizeof *deflated, &kind, dtype, shape, err);
    if (!deflated)
        return NULL;
    deflated->member = *member;
    deflated->offset = offset;
    deflated->tensor.costly = deflated->tensor.sequential = true;
    return &deflated->tensor;
}
