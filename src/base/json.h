/* jansson for untrusted text: bounded memory, members one at a time, and what Python writes beyond JSON. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* ASCII output cannot carry a terminal's control sequences. */
enum { JSON_OUTPUT = JSON_ENSURE_ASCII | JSON_ENCODE_ANY };

/* A file that Python or a person wrote. A byte order mark is skipped; NaN, Infinity, -Infinity and integers
 * beyond int64 arrive as strings. `flags` are jansson's. */
json_t *parse_json(const char *text, size_t length, size_t flags, struct error *err);

/* The text that parse_json() gives to jansson, for free(). */
char *strict_json_text(const char *text, size_t *length, struct error *err);

/* Of the string, word or single byte that `text` starts with. `left` is not zero. */
size_t json_token_length(const char *text, size_t left);

/* Walks strict JSON that is too large to hold as one tree. */
struct json_reader {
    const char *text;
    size_t length, position;
};

/* Must consume the member's value, by read_json_value() or read_json_members(). */
typedef bool json_member_fn(void *context, const json_t *key, struct json_reader *reader, struct error *err);

json_t *read_json_value(struct json_reader *reader, struct error *err);
bool read_json_members(struct json_reader *reader, json_member_fn *visit, void *context, struct error *err);
/* Fails unless only white space remains. */
bool read_json_end(struct json_reader *reader, struct error *err);

/* The text, for free(), or NULL when out of memory. `flags` add to JSON_OUTPUT. */
char *dump_json(const json_t *value, size_t flags);

/* A string of any bytes, with U+FFFD for those that are not UTF-8. NULL when out of memory, as in jansson. */
json_t *text_to_json(const char *bytes, size_t length);
json_t *string_to_json(const char *text);
/* NaN and the infinities become the strings "NaN", "Infinity" and "-Infinity". */
json_t *real_to_json(double value);
