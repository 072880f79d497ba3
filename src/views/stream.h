/* One reader's use of a file. While it reads in order, the workers compute what it will ask for next. */
#pragma once

#include <pthread.h>
#include <sys/uio.h>

#include "views/file.h"

#define MAX_READ_BYTES MIB
#define CHUNK_BYTES (256 * KIB)

/* A file that is cheap to compute gains from work ahead only while cores would otherwise be idle. */
enum ahead { AHEAD_IF_COSTLY, AHEAD_IF_IN_ORDER, AHEAD_ALWAYS };

struct stream {
    struct file file;
    pthread_mutex_t lock;
    uint64_t run_start, run_end;     /* the bytes that were last read in order */
    uint64_t first_chunk, end_chunk; /* the chunks that were given to the workers for that run */
    _Atomic enum ahead ahead;
};

/* A read's bytes, some in the caller's buffer and some in the cache. */
struct pieces {
    size_t count;
    struct iovec vectors[MAX_READ_BYTES / CHUNK_BYTES + 1];
    struct {
        const uint8_t *bytes; /* NULL for the buffer */
        bool spent;
    } chunks[MAX_READ_BYTES / CHUNK_BYTES + 1];
};

struct stream stream_of(struct file file);

/* Reads up to MAX_READ_BYTES, less at the file's end. `buffer` has room for `length`. May be called from
 * several threads at once. The pieces are to be released whether or not it succeeds. */
bool stream_read(struct stream *stream, uint64_t offset, size_t length, uint8_t *buffer, struct pieces *out,
                 struct error *err);
void pieces_release(struct pieces *pieces);
