#include "formats/pytorch/legacy.h"

#include "formats/pytorch/rebuild.h"
#include "tensor/stored.h"

enum { FORMAT_VERSION = 1001 };

struct storage {
    const struct value *key;
    uint64_t elems, bytes;
    uint64_t offset; /* zero until its bytes are found */
};

struct legacy {
    struct contents contents;
    struct storage *storages; /* by key */
    size_t storage_count;
};

/* The first pickle is a ten-byte magic number, in a frame from protocol 4 on. */
bool probe_legacy(const uint8_t *head, size_t length)
{
    static const char magic[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    const size_t start = length > 2 && head[1] >= 4 && head[2] == 0x95 ? 11 : 2;
    return length > 2 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 &&
           (length <= start || memcmp(head + start, magic, min_u64(length - start, strlen(magic))) == 0);
}

static int compare_storages(const void *left, const void *right)
{
    const struct value *a = ((const struct storage *)left)->key, *b = ((const struct storage *)right)->key;
    return compare_texts(a->text, a->count, b->text, b->count);
}

/* Only the references to a storage tell how wide its elements are. */
static bool list_storages(struct legacy *legacy, struct error *err)
{
    struct pickles *pickles = &legacy->contents.pickles;
    struct storage *storages = pickles_allocate(pickles, pickles->references.count * sizeof *storages, err);
    if (!storages)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < pickles->references.count; i++) {
        const struct value *id = pickles->references.items[i]->id;
        struct storage_id storage;
        if (value_equals(list_item(id, 0), "module"))
            continue;
        if (!read_storage_id(id, &storage, err) || !spend_steps(pickles->budget, STEPS_PER_LOOKUP, err))
            return false;
        storages[count++] = (struct storage){storage.key, storage.elems, storage_bytes(&storage), 0};
    }
    qsort(storages, count, sizeof *storages, compare_storages);
    legacy->storages = storages;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_storages(&storages[legacy->storage_count - 1], &storages[i]) != 0)
            storages[legacy->storage_count++] = storages[i];
    return true;
}

static struct storage *find_storage(const struct legacy *legacy, const struct value *key)
{
    return value_is(key, VALUE_STRING)
               ? bsearch(&(struct storage){.key = key}, legacy->storages, legacy->storage_count,
                         sizeof(struct storage), compare_storages)
               : NULL;
}

static bool locate_storages(struct legacy *legacy, const struct value *keys, struct cursor *cursor,
                            struct error *err)
{
    for (size_t i = 0; list_item(keys, i); i++) {
        struct storage *storage = find_storage(legacy, keys->items[i]);
        if (!storage || storage->offset)
            return fail(err, ERR_CORRUPT, "the list of storages is damaged");
        const uint64_t start = cursor->position;
        if (!cursor_take(cursor, sizeof(uint64_t) + storage->bytes, err))
            return false;
        const uint64_t elems =
            get_u64(mapping_bytes(&legacy->contents.scan->source->map, start, sizeof elems));
        if (elems != storage->elems)
            return fail(err, ERR_CORRUPT,
                        "the storage at byte %zu has %zu elements where the pickle says %zu", start, elems,
                        storage->elems);
        storage->offset = start + sizeof elems;
    }
    return true;
}

/* This format is little-endian whatever machine wrote it. */
static const struct tensor *open_storage(struct contents *contents, const struct value *key, enum dtype dtype,
                                         struct error *err)
{
    const struct storage *storage = find_storage((struct legacy *)contents, key);
    if (!storage || !storage->offset) {
        set_error(err, ERR_CORRUPT, "its storage '%.*s' is missing", (int)key->count, key->text);
        return NULL;
    }
    const struct shape shape = flat_shape(dtype, storage->bytes);
    return tensor_stored(contents->scan->sources->arena, contents->scan->source, storage->offset, dtype,
                         &shape, err);
}

static bool read_legacy(struct legacy *legacy, struct error *err)
{
    enum { MAGIC, VERSION, SYSTEM, OBJECT, KEYS, PICKLE_COUNT };
    const struct mapping *map = &legacy->contents.scan->source->map;
    struct cursor cursor = {map->data, .size = map->size};
    struct value *values[PICKLE_COUNT];
    for (size_t i = 0; i < PICKLE_COUNT; i++)
        if (!(values[i] = pickle_read(&legacy->contents.pickles, &cursor, err)))
            return false;
    if (values[VERSION]->type != VALUE_INTEGER || values[VERSION]->integer != FORMAT_VERSION)
        return fail(err, ERR_UNSUPPORTED, "its version of PyTorch's legacy format is not %d", FORMAT_VERSION);
    legacy->contents.root = values[OBJECT];
    return list_storages(legacy, err) && locate_storages(legacy, values[KEYS], &cursor, err);
}

bool scan_legacy(struct scan *scan, struct error *err)
{
    struct budget budget = {0};
    struct legacy legacy = {.contents = {scan, {.budget = &budget}, .open_storage = open_storage}};
    const bool ok = read_legacy(&legacy, err) && contents_publish(&legacy.contents, NULL, err);
    pickles_free(&legacy.contents.pickles);
    return ok;
}
