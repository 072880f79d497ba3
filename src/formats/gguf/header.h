/* A GGUF file is a magic number, a version, two counts, typed keys, a list of tensors, then their bytes. */
#pragma once

#include "base/cursor.h"
#include "source/source.h"

#define GGUF_MAGIC "GGUF"

enum { GGUF_MAGIC_BYTES = 4, GGUF_VERSION = 3 };

/* clang-format off */
enum gguf_type {
    GGUF_U8, GGUF_I8, GGUF_U16, GGUF_I16, GGUF_U32, GGUF_I32, GGUF_F32, GGUF_BOOL, GGUF_STRING, GGUF_ARRAY,
    GGUF_U64, GGUF_I64, GGUF_F64, GGUF_TYPE_COUNT
};
/* clang-format on */

/* Lies in the source, with no NUL after it. */
struct gguf_text {
    const char *bytes;
    uint64_t length;
};

struct gguf_key {
    struct gguf_text name;
    uint64_t type;
    uint64_t start, value_start, end; /* in the file */
};

struct gguf_header {
    struct source *source;
    struct cursor tensor_list; /* at its start, which is the end of the keys */
    uint64_t tensor_count, alignment;
    ARRAY_OF(struct gguf_key) keys;
};

/* Reads up to the list of tensors, adding the keys to `metadata` unless that is NULL. Free the header even
 * after a failure. */
bool gguf_read_header(struct gguf_header *header, struct source *source, json_t *metadata, struct error *err);
void gguf_free_header(struct gguf_header *header);

bool gguf_read_text(struct cursor *cursor, struct gguf_text *text, struct error *err);
bool gguf_text_is(struct gguf_text text, const char *other);

/* NULL if there is none. */
const struct gguf_key *gguf_find(const struct gguf_header *header, const char *name);
/* An integer that is not negative, or the first of an array of them; else `fallback`. */
uint64_t gguf_count(const struct gguf_header *header, const char *name, uint64_t fallback);
/* Empty unless the key holds a string. */
struct gguf_text gguf_string(const struct gguf_header *header, const char *name);

/* The file's bytes before the list of tensors, with every number of the keys made little-endian. */
const uint8_t *gguf_little_endian_keys(const struct gguf_header *header, struct arena *arena,
                                       struct error *err);
