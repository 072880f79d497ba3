/* Field numbers are those of ModelProto in onnx.proto. */
#include "formats/onnx/onnx.h"

#include "base/cursor.h"
#include "base/json.h"
#include "formats/onnx/graph.h"

enum model_field {
    IR_VERSION = 1,
    PRODUCER_NAME = 2,
    PRODUCER_VERSION = 3,
    DOMAIN = 4,
    MODEL_VERSION = 5,
    DOC_STRING = 6,
    GRAPH = 7,
    OPSET_IMPORT = 8,
    METADATA_PROPS = 14,
};

/* The IR version is 13 in ONNX 1.21. */
enum { FIRST_IR_WITH_OPSETS = 3, MAX_PLAUSIBLE_IR = 63 };
/* Some models carry a vocabulary in their metadata. */
enum { MAX_METADATA_ITEMS = 1 << 18 };
#define MAX_METADATA_BYTES (32 * MIB)

static const struct note {
    const char *key;
    enum wire_type type; /* of the value, or of each pair's */
    bool is_pairs;
} notes[] = {
    [IR_VERSION] = {"ir_version", WIRE_VARINT, false},
    [PRODUCER_NAME] = {"producer_name", WIRE_BYTES, false},
    [PRODUCER_VERSION] = {"producer_version", WIRE_BYTES, false},
    [DOMAIN] = {"domain", WIRE_BYTES, false},
    [MODEL_VERSION] = {"model_version", WIRE_VARINT, false},
    [DOC_STRING] = {"doc_string", WIRE_BYTES, false},
    [OPSET_IMPORT] = {"opset_import", WIRE_VARINT, true},
    [METADATA_PROPS] = {"metadata_props", WIRE_BYTES, true},
};

struct model {
    struct scan *scan;
    uint64_t ir_version, metadata_items, metadata_bytes;
    bool has_graph, has_opset;
};

static const struct note *note_of(const struct field *field)
{
    return field->number < COUNT_OF(notes) && notes[field->number].key ? &notes[field->number] : NULL;
}

static json_t *field_to_json(const struct field *field)
{
    return field->type == WIRE_VARINT
               ? json_integer((json_int_t)field->value)
               : text_to_json(span_text(&field->payload), span_length(&field->payload));
}

static bool note_pair(struct scan *scan, const struct note *note, const struct field *field,
                      struct error *err)
{
    static const char default_domain[] = "ai.onnx";
    struct pair pair;
    if (!read_pair(field, note->type, &pair, err))
        return false;
    if (!json_is_object(json_object_get(scan->metadata, note->key)) &&
        !scan_note(scan, note->key, strlen(note->key), json_object(), err))
        return false;
    struct scan inner = {.metadata = json_object_get(scan->metadata, note->key)};
    const struct span *key = &pair.key.payload;
    if (field->number == OPSET_IMPORT && !span_length(key))
        return scan_note(&inner, default_domain, strlen(default_domain), field_to_json(&pair.value), err);
    return scan_note(&inner, span_text(key), span_length(key), field_to_json(&pair.value), err);
}

static bool add_note(struct model *model, const struct note *note, const struct field *field,
                     struct error *err)
{
    model->metadata_bytes += span_length(&field->payload);
    if (++model->metadata_items > MAX_METADATA_ITEMS || model->metadata_bytes > MAX_METADATA_BYTES)
        return fail(err, ERR_UNSUPPORTED, "the metadata is past the limit of %d items or %zu MiB",
                    MAX_METADATA_ITEMS, MAX_METADATA_BYTES / MIB);
    if (note->is_pairs)
        return note_pair(model->scan, note, field, err);
    return require_type(field, note->type, err) &&
           scan_note(model->scan, note->key, strlen(note->key), field_to_json(field), err);
}

static bool visit_model(void *context, const struct field *field, struct error *err)
{
    struct model *model = context;
    model->has_graph |= field->number == GRAPH;
    model->has_opset |= field->number == OPSET_IMPORT;
    if (field->number == IR_VERSION)
        model->ir_version = field->value;
    if (field->number == GRAPH)
        return scan_graph(model->scan, field, err);
    const struct note *note = note_of(field);
    return !note || add_note(model, note, field, err);
}

static bool scan_onnx(struct scan *scan, struct error *err)
{
    const struct mapping *map = &scan->source->map;
    const struct field file = {.type = WIRE_BYTES, .payload = {map->data, 0, map->size, true}};
    struct model model = {.scan = scan};
    if (!read_message(&file, visit_model, &model, err))
        return false;
    /* A protobuf that is cut between two fields is sound, and shows the cut only by what it lacks. */
    if (!model.has_graph || (!model.has_opset && model.ir_version >= FIRST_IR_WITH_OPSETS))
        return fail(err, ERR_CORRUPT, "the model has no %s: " CUT_SHORT, model.has_graph ? "opset" : "graph");
    return true;
}

/* Where ONNX has a name, other protobufs have a nested message, whose tags and lengths are control codes. */
static bool looks_like_text(const struct field *field)
{
    for (uint64_t i = field->payload.position; i < field->payload.end; i++) {
        const uint8_t byte = field->payload.file[i];
        if (byte < ' ' && !(field->number == DOC_STRING && byte >= '\t' && byte <= '\r'))
            return false;
    }
    return true;
}

/* All of a graph's fields are strings or messages, with small numbers. */
static bool looks_like_graph(struct span graph)
{
    struct field field;
    struct error cut;
    for (bool whole = true; whole && span_length(&graph);) {
        whole = read_field(&graph, &field, &cut);
        if ((field.number || span_length(&graph)) && (field.type != WIRE_BYTES || field.number > 31))
            return false;
    }
    return true;
}

/* There is no magic number: a small IR version, then fields of the right types as far as the graph. */
static bool probe_onnx(const uint8_t *head, size_t length)
{
    struct span rest = {.file = head, .end = length};
    struct field field;
    struct error cut;
    if (!read_field(&rest, &field, &cut) || field.number != IR_VERSION || field.value == 0 ||
        field.value > MAX_PLAUSIBLE_IR)
        return false;
    for (bool whole = true; whole;) {
        whole = read_field(&rest, &field, &cut) && span_length(&rest);
        if (field.number == GRAPH)
            return field.type == WIRE_BYTES && looks_like_graph(field.payload);
        const struct note *note = note_of(&field);
        if (!note || field.type != (note->is_pairs ? WIRE_BYTES : note->type) ||
            (field.type == WIRE_BYTES && !note->is_pairs && !looks_like_text(&field)))
            return false;
    }
    return true;
}

const struct format onnx_format = {"onnx", PREFER_ONNX, NUMBERED_SHARDS, probe_onnx, scan_onnx};
