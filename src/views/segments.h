/* A file made of segments: literal bytes, zeros, and other files such as a tensor in a dtype.
 * The segments are not stored. One function emits them, once to measure the file and again for each read. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "views/file.h"

/* off_t is signed. */
#define MAX_FILE_BYTES ((uint64_t)1 << 62)

/* Takes emitted segments in order, and keeps the bytes that fall in the range being read. */
struct sink {
    uint64_t position; /* in the file, of the next byte */
    uint64_t tally;    /* the emitter's own running total, carried from item to item; starts at zero */
    uint64_t start, end;
    uint8_t *out;
    bool costly;
    bool failed; /* once set, with `err`, further segments are ignored */
    struct error *err;
};

void emit_file(struct sink *sink, struct file file);
void emit_bytes(struct sink *sink, const void *bytes, size_t length);
void emit_text(struct sink *sink, const char *text);
/* `count` copies of a pattern of `size` bytes. */
void emit_repeated(struct sink *sink, const void *pattern, size_t size, uint64_t count);
/* Copies of `byte` up to a position that is a multiple of `alignment`. */
void emit_padding(struct sink *sink, uint8_t byte, uint64_t alignment);
/* On one line. Takes over the reference, and NULL for a value that could not be allocated. */
void emit_json(struct sink *sink, json_t *value, size_t flags);

/* Emits the segments of one item, the same each time. A read starts at most 15 items early, so keep them
 * small. */
typedef void emit_fn(const void *subject, size_t item, struct sink *sink);

struct segment_list;

/* Costs nothing until it is opened. */
struct segment_list *segment_list_new(struct arena *arena, emit_fn *emit, const void *subject, size_t items,
                                      struct error *err);
/* Measures the list if this is the first time. Takes a `struct segment_list *`, and so opens a document. */
bool segment_list_open(void *list, struct file *out, struct error *err);
/* Nests a list in another. */
void emit_list(struct sink *sink, struct segment_list *list);

/* Reads a range of a file that is one item, and so needs no list. */
bool read_segments(emit_fn *emit, const void *subject, uint64_t offset, size_t length, uint8_t *out,
                   struct error *err);
