#include "base/json.h"
#include "views/index.h"

/* Each list is its own file, with an item for every entry that it might hold. */
struct index {
    const char *format;
    struct segment_list *lists[3];
};

static const char *const list_names[] = {"tensors", "decoded", "skipped"};

json_t *shape_to_json(const struct tensor *tensor)
{
    json_t *shape = json_array();
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        if (json_array_append_new(shape, json_integer((json_int_t)tensor->dims[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return shape;
}

json_t *name_to_json(const struct entry *entry)
{
    return text_to_json(entry->name, entry->name_length);
}

json_t *skipped_to_json(const struct skipped *skipped)
{
    return json_pack("{so so}", "name", string_to_json(skipped->name), "reason",
                     string_to_json(skipped->reason));
}

/* A decoded weight's parts are names; a fused layer's also have the rows that they fill. */
static json_t *parts_to_json(const struct origin *origin)
{
    json_t *parts = json_array();
    json_int_t row = 0;
    for (const struct origin_part *part = origin->parts; part < origin->parts + origin->part_count;
         row += (json_int_t)part++->rows) {
        json_t *name = string_to_json(part->name);
        if (json_array_append_new(parts, origin->scheme ? name
                                                        : json_pack("{so s[II]}", "name", name, "rows", row,
                                                                    row + (json_int_t)part->rows)) != 0) {
            json_decref(parts);
            return NULL;
        }
    }
    return parts;
}

static void emit_row(struct sink *sink, json_t *row)
{
    emit_text(sink, sink->tally++ ? ",\n  " : "\n  ");
    emit_json(sink, row, 0);
}

static void emit_tensor(const void *catalog, size_t item, struct sink *sink)
{
    const struct entry *entry = &((const struct catalog *)catalog)->entries.items[item];
    const struct tensor *tensor = entry->tensor;
    if (!is_decoded(entry))
        emit_row(sink,
                 json_pack("{so ss ss so sI so}", "name", name_to_json(entry), "path", entry->path, "dtype",
                           dtypes[tensor->dtype].name, "shape", shape_to_json(tensor), "bytes",
                           (json_int_t)dtype_bytes(tensor->dtype, tensor->elems),
                           entry->origin ? "parts" : "source",
                           entry->origin ? parts_to_json(entry->origin) : string_to_json(entry->source)));
}

static void emit_decoded(const void *catalog, size_t item, struct sink *sink)
{
    const struct entry *entry = &((const struct catalog *)catalog)->entries.items[item];
    if (is_decoded(entry))
        emit_row(sink, json_pack("{so ss ss so so}", "name", name_to_json(entry), "path", entry->path,
                                 "scheme", entry->origin->scheme, "shape", shape_to_json(entry->tensor),
                                 "parts", parts_to_json(entry->origin)));
}

static void emit_skipped(const void *catalog, size_t item, struct sink *sink)
{
    emit_row(sink, skipped_to_json(&((const struct catalog *)catalog)->skipped.items[item]));
}

static void emit_index(const void *subject, size_t item, struct sink *sink)
{
    (void)item;
    const struct index *index = subject;
    emit_text(sink, "{\"version\": 1, \"format\": ");
    emit_json(sink, json_string(index->format), 0);
    for (size_t i = 0; i < COUNT_OF(list_names); i++) {
        emit_text(sink, ",\n ");
        emit_json(sink, json_string(list_names[i]), 0);
        emit_text(sink, ": [");
        emit_list(sink, index->lists[i]);
        emit_text(sink, "]");
    }
    emit_text(sink, "}\n");
}

bool add_index_json(struct documents *documents, const char *path, const struct catalog *catalog,
                    const char *format, struct error *err)
{
    struct arena *arena = documents->arena;
    struct index *index = arena_allocate(arena, 1, sizeof *index, err);
    if (!index)
        return false;
    *index = (struct index){format,
                            {segment_list_new(arena, emit_tensor, catalog, catalog->entries.count, err),
                             segment_list_new(arena, emit_decoded, catalog, catalog->entries.count, err),
                             segment_list_new(arena, emit_skipped, catalog, catalog->skipped.count, err)}};
    return index->lists[0] && index->lists[1] && index->lists[2] &&
           documents_add_segments(documents, path, emit_index, index, 1, err);
}
