#include "formats/pytorch/tar.h"

#include "formats/pytorch/rebuild.h"
#include "tensor/stored.h"
#include "tensor/strided.h"

enum { BLOCK = 512, SIZE_AT = 124, SIZE_DIGITS = 12, MAGIC_AT = 257 };

/* A storage, a part of one or a tensor. */
struct numbered {
    int64_t number;
    const struct tensor *tensor;
    bool is_storage;
};

struct tar {
    struct contents contents;
    ARRAY_OF(struct numbered) table;
    size_t sorted_count; /* only these can be referred to */
    struct error *err;
};

typedef bool record_fn(struct tar *tar, const struct value *record, struct cursor *cursor);

static bool is_header_of(const uint8_t *block, const char *name)
{
    return memcmp(block, name, strlen(name) + 1) == 0 && memcmp(block + MAGIC_AT, "ustar", 5) == 0;
}

/* An extended header may come first. */
bool probe_tar(const uint8_t *head, size_t length)
{
    for (size_t at = 0; at + BLOCK <= length; at += BLOCK)
        if (is_header_of(head + at, "sys_info"))
            return true;
    return false;
}

/* The cursor's positions are those of the whole archive. */
static bool find_file(struct tar *tar, const char *name, struct cursor *file)
{
    const struct mapping *map = &tar->contents.scan->source->map;
    struct cursor archive = {map->data, .size = map->size};
    for (const uint8_t *header; (header = cursor_take(&archive, BLOCK, tar->err));) {
        if (!header[0])
            return fail(tar->err, ERR_CORRUPT, "the tar archive lacks its file '%s'", name);
        char digits[SIZE_DIGITS + 1] = {0};
        const uint64_t size = strtoull(memcpy(digits, header + SIZE_AT, SIZE_DIGITS), NULL, 8);
        *file = (struct cursor){map->data, archive.position + size, .position = archive.position};
        if (!cursor_take(&archive, size, tar->err) || !cursor_take(&archive, -size % BLOCK, tar->err) ||
            !spend_steps(tar->contents.pickles.budget, KIB, tar->err))
            return false;
        if (is_header_of(header, name))
            return true;
    }
    return false;
}

static bool damaged(const struct tar *tar, const char *file)
{
    return fail(tar->err, ERR_CORRUPT, "the tar archive's file '%s' is damaged", file);
}

static int compare_numbers(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static bool sort_table(struct tar *tar)
{
    tar->sorted_count = tar->table.count;
    if (tar->sorted_count)
        qsort(tar->table.items, tar->sorted_count, sizeof *tar->table.items, compare_numbers);
    return true;
}

static const struct numbered *look_up(const struct tar *tar, int64_t number)
{
    return tar->sorted_count ? bsearch(&(struct numbered){.number = number}, tar->table.items,
                                       tar->sorted_count, sizeof *tar->table.items, compare_numbers)
                             : NULL;
}

/* The second item of a record names the storage that it is made from. */
static const struct tensor *storage_of(const struct tar *tar, const struct value *record)
{
    const struct value *number = list_item(record, 1);
    const struct numbered *found = value_is(number, VALUE_INTEGER) ? look_up(tar, number->integer) : NULL;
    return found && found->is_storage ? found->tensor : NULL;
}

/* The first item of a record is its own number. Takes NULL for a tensor that could not be built. */
static bool enter(struct tar *tar, const struct value *record, const struct tensor *tensor, bool is_storage)
{
    const struct numbered numbered = {record->items[0]->integer, tensor, is_storage};
    return tensor && spend_on_tensor(&tar->contents, tensor->rank, tar->err) &&
           spend_steps(tar->contents.pickles.budget, 4 * (uint64_t)STEPS_PER_LOOKUP, tar->err) &&
           ARRAY_PUSH(&tar->table, tar->err, numbered);
}

/* (number, device, class), then the count of elements and the elements. */
static bool read_storage(struct tar *tar, const struct value *record, struct cursor *cursor)
{
    struct scan *scan = tar->contents.scan;
    struct shape shape = {.rank = 1};
    enum dtype dtype;
    if (!cursor_uint(cursor, 8, shape.dims, tar->err))
        return false;
    if (!storage_dtype(list_item(record, 2), &dtype) || shape.dims[0] > MAX_ELEMS)
        return damaged(tar, "storages");
    const uint64_t offset = cursor->position;
    return cursor_take(cursor, dtype_bytes(dtype, shape.dims[0]), tar->err) &&
           enter(tar, record,
                 tensor_stored(scan->sources->arena, scan->source, offset, dtype, &shape, tar->err), true);
}

/* Each is (number, storage, first, count). */
static bool read_storage_parts(struct tar *tar, struct cursor *cursor)
{
    struct arena *arena = tar->contents.scan->sources->arena;
    const struct value *records = pickle_read(&tar->contents.pickles, cursor, tar->err), *record;
    for (size_t i = 0; (record = list_item(records, i)); i++) {
        const struct tensor *storage = storage_of(tar, record);
        struct shape shape = {.rank = 1};
        uint64_t first;
        if (!storage || !value_is(list_item(record, 0), VALUE_INTEGER) ||
            !value_to_count(list_item(record, 2), &first) ||
            !value_to_count(list_item(record, 3), shape.dims))
            return damaged(tar, "storages");
        if (!enter(tar, record, tensor_strided(arena, storage, first, &shape, &(uint64_t){1}, tar->err),
                   true))
            return false;
    }
    return records && sort_table(tar);
}

static bool read_counts(struct cursor *cursor, size_t rank, struct shape *counts, struct error *err)
{
    counts->rank = 0;
    for (uint64_t count; counts->rank < rank;)
        if (!cursor_uint(cursor, 8, &count, err) || !shape_push(counts, count, err))
            return false;
    return true;
}

/* (number, storage, class), then the rank in the lower half of 8 bytes, the shape, strides and offset. */
static bool read_tensor(struct tar *tar, const struct value *record, struct cursor *cursor)
{
    struct arena *arena = tar->contents.scan->sources->arena;
    const struct tensor *storage = storage_of(tar, record);
    struct shape shape, strides;
    uint64_t rank, offset;
    if (!storage)
        return damaged(tar, "tensors");
    return cursor_uint(cursor, 8, &rank, tar->err) && read_counts(cursor, (uint32_t)rank, &shape, tar->err) &&
           read_counts(cursor, shape.rank, &strides, tar->err) && cursor_uint(cursor, 8, &offset, tar->err) &&
           enter(tar, record, tensor_strided(arena, storage, offset, &shape, strides.dims, tar->err), false);
}

/* A file starts with a count, and each record with a pickled tuple. */
static bool read_records(struct tar *tar, const char *file, record_fn *read_record, struct cursor *cursor)
{
    struct pickles *pickles = &tar->contents.pickles;
    const struct value *value = find_file(tar, file, cursor) ? pickle_read(pickles, cursor, tar->err) : NULL;
    uint64_t count;
    if (!value_to_count(value, &count))
        return value && damaged(tar, file);
    for (; count; count--) {
        value = pickle_read(pickles, cursor, tar->err);
        if (!value_is(list_item(value, 0), VALUE_INTEGER))
            return value && damaged(tar, file);
        if (!read_record(tar, value, cursor))
            return false;
    }
    return sort_table(tar);
}

/* A reference is a number in decimal, or a tuple that stands for a module's class. */
static bool resolve_references(struct tar *tar)
{
    struct pickles *pickles = &tar->contents.pickles;
    for (size_t i = 0; i < pickles->references.count; i++) {
        struct value *reference = pickles->references.items[i];
        if (reference->id->type != VALUE_STRING)
            continue;
        const struct numbered *found = look_up(tar, decimal_of(reference->id));
        if (!found)
            return damaged(tar, "pickle");
        if (!found->is_storage)
            *reference = (struct value){VALUE_TENSOR, .tensor = found->tensor};
    }
    return spend_steps(pickles->budget, pickles->references.count * STEPS_PER_LOOKUP, tar->err);
}

/* Only a later format's pickle would ask for one. */
static const struct tensor *open_no_storage(struct contents *contents, const struct value *key,
                                            enum dtype dtype, struct error *err)
{
    (void)contents, (void)dtype;
    set_error(err, ERR_CORRUPT, "its storage '%.*s' is missing", (int)key->count, key->text);
    return NULL;
}

bool scan_tar(struct scan *scan, struct error *err)
{
    struct budget budget = {0};
    struct tar tar = {.contents = {scan, {.budget = &budget}, .open_storage = open_no_storage}, .err = err};
    struct cursor cursor;
    const bool ok =
        read_records(&tar, "storages", read_storage, &cursor) && read_storage_parts(&tar, &cursor) &&
        read_records(&tar, "tensors", read_tensor, &cursor) && find_file(&tar, "pickle", &cursor) &&
        (tar.contents.root = pickle_read(&tar.contents.pickles, &cursor, err)) && resolve_references(&tar) &&
        contents_publish(&tar.contents, NULL, err);
    free(tar.table.items);
    pickles_free(&tar.contents.pickles);
    return ok;
}
