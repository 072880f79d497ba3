/* A checkpoint's text is any bytes. These keep it from acting as anything but text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { NOT_UTF8 = -1 };

/* Steps over one character and returns its code point, or over one byte and returns NOT_UTF8. */
int32_t next_character(const char **text, const char *end);

/* True for C0, DEL and C1, and for NOT_UTF8. */
bool is_control(int32_t character);

/* Writes controls, invalid bytes, direction overrides and the ASCII characters in `also` as \xNN.
 * `out` has room for ESCAPED_SIZE(length) bytes. */
#define ESCAPED_SIZE(length) (4 * (length) + 1)
void escape_text(char *out, const char *text, size_t length, const char *also);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool ends_with_any_case(const char *text, const char *suffix);
/* The length of a file's name without its last extension. */
size_t stem_length(const char *name);

/* Whether a file's name may hold the character, on Linux and Windows alike. */
bool suits_file_name(int32_t character);

/* The last "-00001-of-00004" in a file's name. Without one, all is zero. */
struct shard_mark {
    const char *start, *end;
    size_t width; /* of the first number */
    uint64_t count;
};

struct shard_mark find_shard_mark(const char *name);

/* A short list for a message: "a, b, c and 7 more". Start from {0}. */
struct name_list {
    char text[600];
    size_t length, count, shown;
};

void name_list_add(struct name_list *list, const char *name, size_t length);
