#include "tensor/stored.h"

#include "base/cursor.h"
#include "convert/kernels.h"

struct stored {
    struct tensor tensor;
    struct source *source;
    uint64_t offset;
};

static const uint8_t *peek_stored(const struct tensor *tensor, uint64_t first, uint64_t count)
{
    const struct stored *stored = (const struct stored *)tensor;
    return mapping_bytes(&stored->source->map, stored->offset + dtype_bytes(tensor->dtype, first),
                         dtype_bytes(tensor->dtype, count));
}

static bool check_stored(const struct tensor *tensor, struct error *err)
{
    return source_check(((const struct stored *)tensor)->source, err);
}

const struct tensor *tensor_stored(struct arena *arena, struct source *source, uint64_t offset,
                                   enum dtype dtype, const struct shape *shape, struct error *err)
{
    static const struct tensor_kind kind = {.peek = peek_stored, .check = check_stored};
    struct stored *stored = tensor_new(arena, sizeof *stored, &kind, dtype, shape, err);
    if (!stored)
        return NULL;
    const uint64_t bytes = dtype_bytes(dtype, stored->tensor.elems);
    if (!range_within(offset, bytes, source->map.size)) {
        set_error(err, ERR_CORRUPT, "its %zu bytes at offset %zu pass the end of the file at %zu: " CUT_SHORT,
                  bytes, offset, source->map.size);
        return NULL;
    }
    stored->source = source;
    stored->offset = offset;
    return &stored->tensor;
}

struct swapped {
    struct tensor tensor;
    const struct tensor *base;
};

static bool compute_swapped(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                            struct error *err)
{
    const size_t words_per_elem = dtypes[tensor->dtype].class == CLASS_COMPLEX ? 2 : 1;
    if (!tensor_elements(((const struct swapped *)tensor)->base, tensor->dtype, first, count, out, err))
        return false;
    kernels.swap_bytes(out, count * words_per_elem, dtypes[tensor->dtype].block_bytes / words_per_elem);
    return true;
}

static bool check_swapped(const struct tensor *tensor, struct error *err)
{
    return tensor_check(((const struct swapped *)tensor)->base, err);
}

const struct tensor *tensor_byte_swapped(struct arena *arena, const struct tensor *big_endian,
                                         struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_swapped, .check = check_swapped};
    if (dtypes[big_endian->dtype].block_bytes == 1)
        return big_endian;
    const struct shape shape = tensor_shape(big_endian);
    struct swapped *swapped = tensor_new(arena, sizeof *swapped, &kind, big_endian->dtype, &shape, err);
    if (!swapped)
        return NULL;
    swapped->base = big_endian;
    swapped->tensor.costly = big_endian->costly;
    swapped->tensor.sequential = big_endian->sequential;
    return &swapped->tensor;
}
