#include "formats/gguf/tensors.h"

#include "formats/extents.h"
#include "formats/gguf/big_endian.h"
#include "tensor/stored.h"

struct listed_tensor {
    struct gguf_text name;
    struct shape shape;
    uint64_t type, offset;
};

struct tensor_list {
    struct scan scan;
    const struct gguf_header *header;
    uint64_t data_start;
    struct extents extents;
};

/* The file has the innermost axis first. */
static bool read_shape(struct cursor *cursor, struct shape *shape, struct error *err)
{
    uint64_t rank;
    if (!cursor_uint(cursor, 4, &rank, err))
        return false;
    if (rank > MAX_RANK)
        return fail(err, ERR_UNSUPPORTED, "a tensor has %zu axes, more than the limit of %d", rank, MAX_RANK);
    for (shape->rank = rank; rank > 0; rank--)
        if (!cursor_uint(cursor, 8, &shape->dims[rank - 1], err))
            return false;
    return true;
}

static bool read_listed(struct cursor *cursor, struct listed_tensor *listed, struct error *err)
{
    return (gguf_read_text(cursor, &listed->name, err) && read_shape(cursor, &listed->shape, err) &&
            cursor_uint(cursor, 4, &listed->type, err) && cursor_uint(cursor, 8, &listed->offset, err)) ||
           fail_within(err, "the list of tensors");
}

static bool find_data_start(struct tensor_list *list, struct error *err)
{
    const struct gguf_header *header = list->header;
    if (header->tensor_count > MAX_TENSORS)
        return fail(err, ERR_UNSUPPORTED, "%zu tensors are more than the limit of %d", header->tensor_count,
                    MAX_TENSORS);
    struct cursor cursor = header->tensor_list;
    struct listed_tensor listed;
    for (uint64_t i = 0; i < header->tensor_count; i++)
        if (!read_listed(&cursor, &listed, err))
            return false;
    list->data_start = round_up(cursor.position, header->alignment);
    return true;
}

static bool check_offset(const struct tensor_list *list, uint64_t offset, struct error *err)
{
    const uint64_t size = list->scan.source->map.size;
    if (!range_within(list->data_start, offset, size))
        return fail(err, ERR_CORRUPT, "its data offset %zu is past the end of the file at %zu: " CUT_SHORT,
                    offset, size);
    return offset % list->header->alignment == 0 ||
           fail(err, ERR_CORRUPT, "its data offset %zu is not aligned to %zu; the header is damaged", offset,
                list->header->alignment);
}

static const struct tensor *build_tensor(struct tensor_list *list, const struct listed_tensor *listed,
                                         enum dtype dtype, struct error *err)
{
    const struct shape *shape = &listed->shape;
    const uint64_t row = shape->rank ? shape->dims[shape->rank - 1] : 1;
    if (row % dtypes[dtype].block_elems) {
        set_error(err, ERR_CORRUPT, "its rows of %zu are not whole %s blocks of %d; the header is damaged",
                  row, dtypes[dtype].name, dtypes[dtype].block_elems);
        return NULL;
    }
    struct arena *arena = list->scan.sources->arena;
    const struct tensor *tensor =
        tensor_stored(arena, list->scan.source, list->data_start + listed->offset, dtype, shape, err);
    if (!tensor ||
        !extents_add(&list->extents,
                     (struct extent){listed->offset, listed->offset + dtype_bytes(dtype, tensor->elems)},
                     err))
        return NULL;
    return list->header->tensor_list.big_endian ? gguf_swapped(arena, tensor, err) : tensor;
}

static bool add_tensor(struct tensor_list *list, const struct listed_tensor *listed, struct error *err)
{
    const struct gguf_text name = listed->name;
    enum dtype dtype;
    char reason[80];
    if (!check_offset(list, listed->offset, err))
        return scan_add(&list->scan, name.bytes, name.length, NULL, err);
    if (!dtype_from_ggml_id(listed->type, &dtype))
        snprintf(reason, sizeof reason, "ggml type %zu is unknown", listed->type);
    else if (list->header->tensor_list.big_endian && !gguf_can_swap(dtype))
        snprintf(reason, sizeof reason, "%s blocks have no defined big-endian form", dtypes[dtype].name);
    else
        return scan_add(&list->scan, name.bytes, name.length, build_tensor(list, listed, dtype, err), err);
    return scan_skip(&list->scan, name.bytes, name.length, reason, err);
}

bool gguf_scan_tensors(const struct scan *scan, const struct gguf_header *header, struct error *err)
{
    struct tensor_list list = {.scan = *scan, .header = header};
    list.scan.source = header->source;
    struct cursor cursor = header->tensor_list;
    struct listed_tensor listed;
    bool ok = find_data_start(&list, err);
    for (uint64_t i = 0; ok && i < header->tensor_count; i++)
        ok = read_listed(&cursor, &listed, err) && add_tensor(&list, &listed, err);
    ok = ok && extents_refuse_overlaps(&list.extents, err);
    free(list.extents.list.items);
    return ok;
}
