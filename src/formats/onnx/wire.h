/* Protocol Buffers' wire format, walked in place. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { MAX_VARINT_BYTES = 10 };

/* What is left to read of a message or of a field's payload, as offsets in the file. */
struct span {
    const uint8_t *file;
    uint64_t position, end;
    bool is_whole_file; /* so that to run past its end is to find it cut short */
};

struct field {
    uint64_t number;
    enum wire_type type;
    uint64_t value; /* of a varint */
    struct span payload;
};

static inline uint64_t span_length(const struct span *span)
{
    return span->end - span->position;
}

static inline const char *span_text(const struct span *span)
{
    return (const char *)span->file + span->position;
}

bool span_equals(const struct span *span, const char *text);

bool read_varint(struct span *span, uint64_t *value, struct error *err);
/* A field that passes the span's end is an error, but is filled in with the part that is there. */
bool read_field(struct span *message, struct field *field, struct error *err);
bool require_type(const struct field *field, enum wire_type type, struct error *err);

typedef bool field_fn(void *context, const struct field *field, struct error *err);

/* Visits each field of the message that `outer` holds. */
bool read_message(const struct field *outer, field_fn *visit, void *context, struct error *err);

/* Fields 1 and 2 of a small message, a name and its value. One that is absent is empty and zero. */
struct pair {
    struct field key, value;
};
bool read_pair(const struct field *outer, enum wire_type value_type, struct pair *pair, struct error *err);
