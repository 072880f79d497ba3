/* The bytes of one file in a zip archive, stored or deflated. */
#pragma once

#include "source/source.h"

/* A plain value that outlives the archive's directory. Its packed bytes lie within the source. */
struct member {
    struct source *source;
    uint64_t offset, packed_size, size;
    uint32_t crc; /* zero if the writer did not compute it */
    bool deflated;
};

/* Copies the first `length` bytes, caching nothing. If that is all of them, the CRC is verified. */
bool member_head(const struct member *member, size_t length, uint8_t *out, struct error *err);

/* All `size` bytes, verified, and a NUL after them, for free(). Fails for more than `limit` bytes. */
uint8_t *member_load(const struct member *member, size_t limit, struct error *err);

/* Reads all of it in fixed memory and compares the CRC. */
bool member_verify(const struct member *member, struct error *err);
