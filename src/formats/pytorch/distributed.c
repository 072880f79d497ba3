#include "formats/pytorch/distributed.h"

#include <limits.h>

#include "formats/pytorch/archive.h"
#include "formats/pytorch/rebuild.h"
#include "tensor/concat.h"

enum { MAX_FIELDS = 64, STEPS_PER_CHUNK = 256 };

struct chunk {
    const struct value *name;
    const struct value *corner; /* its offsets in the whole tensor */
    const struct value *place;
    const struct tensor *tensor;
};

struct distributed {
    struct scan *scan;
    struct pickles pickles;
    struct chunk *chunks; /* by name, then by corner */
    size_t chunk_count;
    struct error *err;
};

bool probe_distributed(const uint8_t *head, size_t length)
{
    static const char module[] = "torch.distributed.checkpoint.metadata";
    return length && head[0] == 0x80 && memmem(head, min_u64(length, 64), module, strlen(module));
}

static const struct value *field(const struct value *object, const char *name)
{
    const struct value *state = object_state(object);
    return state && state->count <= 2 * MAX_FIELDS ? dict_item(state, name) : NULL;
}

static bool damaged(const struct distributed *d, const char *part)
{
    return fail(d->err, ERR_CORRUPT, "the distributed checkpoint's %s is damaged", part);
}

static uint64_t corner_on(const struct chunk *chunk, size_t axis)
{
    uint64_t offset = 0;
    value_to_count(list_item(chunk->corner, axis), &offset);
    return offset;
}

static int compare_names(const struct value *a, const struct value *b)
{
    return compare_texts(a->text, a->count, b->text, b->count);
}

static int compare_chunks(const void *left, const void *right)
{
    const struct chunk *a = left, *b = right;
    int order = compare_names(a->name, b->name);
    for (size_t i = 0; !order && i < MAX_RANK && (list_item(a->corner, i) || list_item(b->corner, i)); i++)
        order = (corner_on(a, i) > corner_on(b, i)) - (corner_on(a, i) < corner_on(b, i));
    return order;
}

static bool is_name(const struct value *value)
{
    return value_is(value, VALUE_STRING) && value->count <= MAX_NAME_BYTES;
}

static bool list_chunks(struct distributed *d, const struct value *places)
{
    if (!value_is(places, VALUE_DICT))
        return damaged(d, "table of files");
    d->chunk_count = places->count / 2;
    if (!spend_steps(d->pickles.budget, d->chunk_count * STEPS_PER_LOOKUP, d->err) ||
        !(d->chunks = pickles_allocate(&d->pickles, d->chunk_count * sizeof *d->chunks, d->err)))
        return false;
    for (size_t i = 0; i < d->chunk_count; i++) {
        const struct value *index = places->items[2 * i];
        d->chunks[i] =
            (struct chunk){field(index, "fqn"), field(index, "offset"), places->items[2 * i + 1], NULL};
        if (!is_name(d->chunks[i].name))
            return damaged(d, "table of files");
    }
    qsort(d->chunks, d->chunk_count, sizeof *d->chunks, compare_chunks);
    return true;
}

static struct chunk *chunks_named(const struct distributed *d, const struct value *name, size_t *count)
{
    size_t low = 0;
    for (size_t high = d->chunk_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (compare_names(d->chunks[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (*count = 0; low + *count < d->chunk_count && compare_names(d->chunks[low + *count].name, name) == 0;)
        ++*count;
    return d->chunks + low;
}

/* Points `scan` at the chunk's file. */
static bool open_chunk(const struct distributed *d, const struct chunk *chunk, struct scan *scan,
                       struct archive *archive)
{
    const struct value *file = field(chunk->place, "relative_path");
    struct source_range range;
    if (!value_is(file, VALUE_STRING) || file->count >= PATH_MAX ||
        !value_to_count(field(chunk->place, "offset"), &range.offset) ||
        !value_to_count(field(chunk->place, "length"), &range.size))
        return damaged(d, "table of files");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)file->count, file->text);
    *scan = *d->scan;
    return spend_steps(d->pickles.budget, STEPS_PER_CHUNK, d->err) &&
           (scan->source = sources_open_beside(scan->sources, d->scan->source, path, d->err)) &&
           (archive_open(archive, scan, range, d->pickles.budget, d->err) ||
            fail_within(d->err, "%s", scan->source->path));
}

static bool read_chunk(const struct distributed *d, const struct chunk *chunk, struct scan *scan,
                       struct rebuilt *out)
{
    struct archive archive;
    if (!open_chunk(d, chunk, scan, &archive))
        return false;
    const struct value *root = archive.contents.root;
    const bool ok =
        is_tensor(root) ? rebuild_tensor(&archive.contents, root, out, d->err) : damaged(d, "chunk");
    archive_close(&archive);
    return ok;
}

/* Joins chunks whose corners agree before `axis`. Leaves NULL if they are not slabs that follow each other.
 */
static bool join(const struct distributed *d, struct chunk *chunks, size_t count, size_t axis,
                 const struct tensor **out)
{
    *out = chunks[0].tensor;
    if (axis == chunks[0].tensor->rank)
        return true; /* any others are replicas */
    const struct tensor **slabs = allocate(count, sizeof(void *), d->err);
    size_t slab_count = 0;
    bool ok = slabs;
    for (uint64_t first = 0, end, reached = 0; ok && *out && first < count; first = end) {
        for (end = first + 1; end < count && corner_on(&chunks[end], axis) == reached;)
            end++;
        if (corner_on(&chunks[first], axis) != reached)
            *out = NULL;
        else if ((ok = join(d, chunks + first, end - first, axis + 1, out)) && *out)
            reached += (slabs[slab_count++] = *out)->dims[axis];
    }
    if (ok && *out && slab_count > 1) {
        *out = tensor_concat(d->scan->sources->arena, slabs, slab_count, axis, d->err);
        ok = *out || d->err->kind != ERR_NOMEM;
    }
    free(slabs);
    return ok;
}

/* The last axis of 4-bit floats counts pairs in the table. */
static bool has_shape(const struct tensor *tensor, struct shape shape)
{
    if (shape.rank)
        shape.dims[shape.rank - 1] *= dtypes[tensor->dtype].block_elems;
    return memcmp(tensor->dims, shape.dims, shape.rank * sizeof *shape.dims) == 0;
}

/* Leaves in `out` the whole tensor or the reason that there is none. */
static bool assemble(const struct distributed *d, struct chunk *chunks, size_t count,
                     const struct shape *shape, struct scan *scan, struct rebuilt *out)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!read_chunk(d, &chunks[i], scan, out))
            return false;
        if (!out->tensor)
            return true;
        if (out->tensor->rank != shape->rank)
            return damaged(d, "chunk");
        chunks[i].tensor = out->tensor;
        /* A rank that got no rows still writes a chunk. */
        if (out->tensor->elems || (kept == 0 && i == count - 1))
            chunks[kept++] = chunks[i];
    }
    if (out->tensor->elems == 0 && has_shape(out->tensor, *shape))
        return true;
    if (!join(d, chunks, kept, 0, &out->tensor))
        return false;
    if (!out->tensor || !has_shape(out->tensor, *shape) || (kept > 1 && out->dequantized))
        *out = (struct rebuilt){.reason = "its chunks cannot be joined into the whole tensor"};
    return true;
}

static bool add_tensor(const struct distributed *d, const struct value *name, const struct value *size,
                       struct chunk *chunks, size_t count)
{
    struct shape shape;
    struct scan scan;
    struct rebuilt rebuilt;
    if (!read_shape(size, &shape, d->err) || !assemble(d, chunks, count, &shape, &scan, &rebuilt))
        return scan_add(d->scan, name->text, name->count, NULL, d->err);
    return add_rebuilt(&scan, name->text, name->count, &rebuilt, d->err);
}

static bool add_object(const struct distributed *d, const struct chunk *chunk)
{
    struct scan scan;
    struct archive archive;
    if (!open_chunk(d, chunk, &scan, &archive))
        return false;
    const bool ok = contents_publish(&archive.contents, chunk->name, d->err);
    archive_close(&archive);
    return ok;
}

static bool add_item(const struct distributed *d, const struct value *name, const struct value *description)
{
    size_t count = 0;
    struct chunk *chunks = is_name(name) ? chunks_named(d, name, &count) : NULL;
    if (!count)
        return damaged(d, "list of items");
    if (list_item(field(chunks->place, "transform_descriptors"), 0))
        return scan_skip(d->scan, name->text, name->count, "it is compressed or encrypted by an extension",
                         d->err);
    const struct value *size = field(description, "size");
    return size ? add_tensor(d, name, size, chunks, count) : add_object(d, chunks);
}

bool scan_distributed(struct scan *scan, struct error *err)
{
    struct budget budget = {0};
    struct distributed d = {scan, {.budget = &budget}, .err = err};
    struct cursor cursor = {scan->source->map.data, .size = scan->source->map.size};
    const struct value *root = pickle_read(&d.pickles, &cursor, err);
    const struct value *items = field(root, "state_dict_metadata");
    bool ok = root && (value_is(items, VALUE_DICT) || damaged(&d, "list of items")) &&
              list_chunks(&d, field(root, "storage_data"));
    for (size_t i = 0; ok && i < items->count; i += 2)
        ok = add_item(&d, items->items[i], items->items[i + 1]);
    pickles_free(&d.pickles);
    return ok;
}
