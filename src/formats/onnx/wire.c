#include "formats/onnx/wire.h"

#include "base/cursor.h"

static bool fail_damaged(uint64_t position, struct error *err)
{
    return fail(err, ERR_CORRUPT, "the protobuf is damaged near offset %zu; download or copy it again",
                position);
}

static bool fail_past_end(const struct span *span, struct error *err)
{
    return span->is_whole_file
               ? fail(err, ERR_CORRUPT, "the field at offset %zu does not end: " CUT_SHORT, span->position)
               : fail_damaged(span->position, err);
}

bool span_equals(const struct span *span, const char *text)
{
    return span_length(span) == strlen(text) && memcmp(span_text(span), text, strlen(text)) == 0;
}

bool read_varint(struct span *span, uint64_t *value, struct error *err)
{
    *value = 0;
    for (unsigned i = 0; i < MAX_VARINT_BYTES; i++) {
        if (span->position == span->end)
            return fail_past_end(span, err);
        const uint8_t byte = span->file[span->position++];
        *value |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80)
            return true;
    }
    return fail_damaged(span->position, err);
}

static bool read_payload_length(struct span *message, enum wire_type type, uint64_t *length,
                                struct error *err)
{
    if (type == WIRE_BYTES)
        return read_varint(message, length, err);
    *length = type == WIRE_FIXED32 ? 4 : 8;
    return type == WIRE_FIXED32 || type == WIRE_FIXED64 || fail_damaged(message->position, err);
}

bool read_field(struct span *message, struct field *field, struct error *err)
{
    uint64_t tag, length;
    *field = (struct field){.payload.file = message->file};
    if (!read_varint(message, &tag, err))
        return false;
    field->number = tag >> 3;
    field->type = tag & 7;
    if (field->number == 0)
        return fail_damaged(message->position, err);
    if (field->type == WIRE_VARINT) {
        field->payload.position = message->position;
        const bool ok = read_varint(message, &field->value, err);
        field->payload.end = message->position;
        return ok;
    }
    if (!read_payload_length(message, field->type, &length, err))
        return false;
    field->payload.position = message->position;
    field->payload.end = message->position + min_u64(length, span_length(message));
    if (length > span_length(message))
        return fail_past_end(message, err);
    message->position = field->payload.end;
    return true;
}

bool require_type(const struct field *field, enum wire_type type, struct error *err)
{
    return field->type == type || fail_damaged(field->payload.position, err);
}

bool read_message(const struct field *outer, field_fn *visit, void *context, struct error *err)
{
    struct field field;
    if (!require_type(outer, WIRE_BYTES, err))
        return false;
    for (struct span rest = outer->payload; span_length(&rest);)
        if (!read_field(&rest, &field, err) || !visit(context, &field, err))
            return false;
    return true;
}

static bool visit_pair(void *context, const struct field *field, struct error *err)
{
    struct pair *pair = context;
    if (field->number > 2)
        return true;
    struct field *half = field->number == 1 ? &pair->key : &pair->value;
    if (!require_type(field, half->type, err))
        return false;
    *half = *field;
    return true;
}

bool read_pair(const struct field *outer, enum wire_type value_type, struct pair *pair, struct error *err)
{
    const struct span empty = {.file = outer->payload.file};
    *pair = (struct pair){{.type = WIRE_BYTES, .payload = empty}, {.type = value_type, .payload = empty}};
    return read_message(outer, visit_pair, pair, err);
}
