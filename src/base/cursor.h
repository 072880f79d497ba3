/* Reads a file's bytes in order without ever leaving them. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* How every reader ends its message for a file that stops too soon. */
#define CUT_SHORT "the file is cut short; download or copy it again"

struct cursor {
    const uint8_t *data;
    uint64_t size, position;
    bool big_endian;
};

static inline uint64_t cursor_left(const struct cursor *cursor)
{
    return cursor->size - cursor->position;
}

/* Steps over `length` bytes and returns where they start. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t length, struct error *err)
{
    if (length > cursor_left(cursor)) {
        set_error(err, ERR_CORRUPT, "%zu bytes are due at offset %zu but %zu remain: " CUT_SHORT, length,
                  cursor->position, cursor_left(cursor));
        return NULL;
    }
    cursor->position += length;
    return cursor->data + cursor->position - length;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline bool cursor_uint(struct cursor *cursor, size_t width, uint64_t *value, struct error *err)
{
    const uint8_t *bytes = cursor_take(cursor, width, err);
    if (!bytes)
        return false;
    *value = 0;
    memcpy(value, bytes, width);
    if (cursor->big_endian)
        *value = __builtin_bswap64(*value) >> (64 - 8 * width);
    return true;
}
