#include "views/recipes/layout.h"

#include "base/json.h"
#include "base/text.h"
#include "views/models/overflow.h"

/* A mount's memory allows for the second figure: enough to rearrange every tensor once. */
#define KEPT_BYTES (32 * MIB)
enum { KEPT_BYTES_PER_TENSOR = 144, MAX_FILES = 1024, MAX_FILE_NAME_BYTES = 240 };

const char *const segment_keys[SEGMENT_KINDS] = {"values", "fill", "align", "tensor", "concat"};

struct segment {
    enum segment_kind kind;
    enum dtype dtype;
    uint64_t elems;
    const struct tensor *tensor;
    union {
        const void *bytes;
        const char *name;
        const struct origin *parts;
    };
};

struct layout {
    struct recipes *recipes; /* until it is finished */
    const char *name;
    uint64_t size;
    ARRAY_OF(struct segment) segments;
    struct segment_list *data, *rows;
};

bool recipes_keep(struct recipes *recipes, size_t bytes, struct error *err)
{
    recipes->kept_bytes += bytes;
    return recipes->kept_bytes <=
               KEPT_BYTES + KEPT_BYTES_PER_TENSOR * recipes->checkpoint->catalog.entries.count ||
           fail(err, ERR_UNSUPPORTED,
                "the recipes' segments pass the limit of %zu MiB plus %d bytes a tensor", KEPT_BYTES / MIB,
                KEPT_BYTES_PER_TENSOR);
}

static bool add_segment(struct layout *layout, struct segment segment, struct error *err)
{
    layout->size += dtype_bytes(segment.dtype, segment.elems);
    if (layout->size > MAX_FILE_BYTES)
        return fail(err, ERR_UNSUPPORTED, "the file would pass the limit of 2^62 bytes");
    return recipes_keep(layout->recipes, sizeof segment, err) && ARRAY_PUSH(&layout->segments, err, segment);
}

bool layout_add_literal(struct layout *layout, enum segment_kind kind, enum dtype dtype, const void *bytes,
                        uint64_t count, struct error *err)
{
    const size_t size = dtype_bytes(dtype, kind == SEGMENT_VALUES ? count : 1);
    return recipes_keep(layout->recipes, size, err) &&
           (bytes = arena_copy(layout->recipes->documents->arena, bytes, size, err)) &&
           add_segment(layout, (struct segment){kind, dtype, count, .bytes = bytes}, err);
}

bool layout_add_padding(struct layout *layout, uint64_t alignment, struct error *err)
{
    const uint64_t length = round_up(layout->size, alignment) - layout->size;
    return add_segment(layout, (struct segment){SEGMENT_ALIGN, DT_U8, length, .bytes = ""}, err);
}

static const char *first_name(const struct segment *segment)
{
    return segment->kind == SEGMENT_CONCAT ? segment->parts->parts[0].name : segment->name;
}

static bool add_converted(struct layout *layout, struct segment segment, struct error *err)
{
    if (!require_convertible(segment.tensor, segment.dtype, err))
        return fail_within(err, "tensor " QUOTED, first_name(&segment));
    return add_segment(layout, segment, err);
}

bool layout_add_tensor(struct layout *layout, const char *name, const struct tensor *tensor, enum dtype dtype,
                       struct error *err)
{
    return add_converted(layout, (struct segment){SEGMENT_TENSOR, dtype, tensor->elems, tensor, .name = name},
                         err);
}

bool layout_add_concat(struct layout *layout, const struct origin *parts, const struct tensor *tensor,
                       enum dtype dtype, struct error *err)
{
    return add_converted(layout,
                         (struct segment){SEGMENT_CONCAT, dtype, tensor->elems, tensor, .parts = parts}, err);
}

static void emit_segment(const void *layout, size_t item, struct sink *sink)
{
    const struct segment *segment = &((const struct layout *)layout)->segments.items[item];
    const struct dtype_info *dtype = &dtypes[segment->dtype];
    if (segment->tensor)
        emit_file(sink, weight_file(first_name(segment), segment->tensor, segment->dtype));
    else if (segment->kind == SEGMENT_VALUES)
        emit_bytes(sink, segment->bytes, dtype_bytes(segment->dtype, segment->elems));
    else
        emit_repeated(sink, segment->bytes, dtype->block_bytes, segment->elems / dtype->block_elems);
}

static void emit_name(struct sink *sink, const char *before, const char *name)
{
    emit_text(sink, before);
    emit_json(sink, text_to_json(name, strlen(name)), 0);
}

static void emit_map_row(const void *layout, size_t item, struct sink *sink)
{
    const struct segment *segment = &((const struct layout *)layout)->segments.items[item];
    const struct tensor *tensor = segment->tensor;
    const uint64_t length = dtype_bytes(segment->dtype, segment->elems);
    char row[sizeof(struct shape_text) + 160];
    snprintf(row, sizeof row,
             "%s\n  {\"offset\": %zu, \"length\": %zu, \"kind\": \"%s\", \"dtype\": \"%s\", \"shape\": %s",
             item ? "," : "", sink->tally, length, segment_keys[segment->kind], dtypes[segment->dtype].name,
             shape_to_text(tensor ? tensor->dims : &segment->elems, tensor ? tensor->rank : 1).text);
    sink->tally += length;
    emit_text(sink, row);
    if (segment->kind == SEGMENT_TENSOR)
        emit_name(sink, ", \"name\": ", segment->name);
    for (size_t i = 0; segment->kind == SEGMENT_CONCAT && i < segment->parts->part_count; i++)
        emit_name(sink, i ? ", " : ", \"parts\": [", segment->parts->parts[i].name);
    emit_text(sink, segment->kind == SEGMENT_CONCAT ? "]}" : "}");
}

static void emit_map(const void *subject, size_t item, struct sink *sink)
{
    (void)item;
    const struct layout *layout = subject;
    emit_name(sink, "{\"version\": 1, \"file\": ", layout->name);
    emit_text(sink, ", \"bytes\": ");
    emit_json(sink, json_integer((json_int_t)layout->size), 0);
    emit_text(sink, ",\n \"segments\": [");
    emit_list(sink, layout->rows);
    emit_text(sink, "]}\n");
}

static bool open_data(void *layout, struct file *out, struct error *err)
{
    return segment_list_open(((struct layout *)layout)->data, out, err);
}

/* As for tensors' paths: valid on Linux and Windows alike. */
static bool require_file_name(const char *name, struct error *err)
{
    const size_t length = strlen(name);
    bool valid = length && !strchr(". ", name[0]) && !strchr(". ", name[length - 1]);
    for (const char *at = name; valid && *at;)
        valid = suits_file_name(next_character(&at, name + length));
    return (valid && length <= MAX_FILE_NAME_BYTES) ||
           fail(err, ERR_USAGE,
                "a file's name has 1 to %d bytes, no dot or space at either end, and none of / \\ : * ? \" < "
                "> | or "
                "control characters",
                MAX_FILE_NAME_BYTES);
}

static const char *free_path(struct documents *documents, const char *name, const char *extension,
                             struct error *err)
{
    const char *path = arena_printf(documents->arena, err, "recipes/%s%s", name, extension);
    for (size_t i = 0; path && i < documents->present.count; i++) {
        if (strcmp(documents->present.items[i].path, path) == 0) {
            set_error(err, ERR_USAGE, "an earlier file or its map is already %s", path);
            return NULL;
        }
    }
    return path;
}

static void free_segments(void *layout)
{
    free(((struct layout *)layout)->segments.items);
}

struct layout *layout_new(struct recipes *recipes, const char *name, struct error *err)
{
    struct documents *documents = recipes->documents;
    if (++recipes->files > MAX_FILES) {
        set_error(err, ERR_UNSUPPORTED, "the recipes have more files than the limit of %d", MAX_FILES);
        return NULL;
    }
    struct layout *layout =
        require_file_name(name, err) ? arena_allocate(documents->arena, 1, sizeof *layout, err) : NULL;
    if (!layout || !arena_defer(documents->arena, free_segments, layout, err))
        return NULL;
    layout->recipes = recipes;
    return (layout->name = arena_copy(documents->arena, name, strlen(name), err)) &&
                   documents_add(documents,
                                 (struct document){free_path(documents, name, "", err), open_data, layout},
                                 err) &&
                   documents_add_segments(documents, free_path(documents, name, ".map.json", err), emit_map,
                                          layout, 1, err)
               ? layout
               : NULL;
}

bool layout_finish(struct layout *layout, struct error *err)
{
    struct arena *arena = layout->recipes->documents->arena;
    layout->recipes = NULL;
    return (layout->data = segment_list_new(arena, emit_segment, layout, layout->segments.count, err)) &&
           (layout->rows = segment_list_new(arena, emit_map_row, layout, layout->segments.count, err));
}
