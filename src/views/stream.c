#include "views/stream.h"

#include <sched.h>

#include "base/cache.h"
#include "base/pool.h"

/* NFS and SMB servers pass on a sequential client's reads from several threads, slightly out of order. */
#define ORDER_SLACK (2 * MIB)
/* A reader earns work ahead by reading this much in order; a peek at a header does not. */
#define MIN_RUN_BYTES (32 * KIB)
#define MAX_AHEAD_BYTES (CACHE_BYTES / 2)

/* One chunk of a cheap file takes no longer than waking a worker does. */
enum { CHEAP_CHUNKS_PER_JOB = 8 };

struct chunk_job {
    struct job job;
    struct file file;
    uint64_t first, end;
};

struct stream stream_of(struct file file)
{
    return (struct stream){.file = file, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool fill_chunk(const struct tile_request *request, uint8_t *out, struct error *err)
{
    const struct file *file = request->context;
    return file->read(file, request->key.index * CHUNK_BYTES, request->size, out, err);
}

static struct tile_request chunk_request(const struct file *file, uint64_t index)
{
    const struct tile_key key = {file->subject, (uintptr_t)file->read * DT_COUNT + file->dtype, index};
    return (struct tile_request){key, min_u64(CHUNK_BYTES, file->size - index * CHUNK_BYTES), fill_chunk,
                                 file};
}

static void run_chunk_job(struct job *job)
{
    const struct chunk_job *chunks = (const struct chunk_job *)job;
    for (uint64_t index = chunks->first; index < chunks->end; index++) {
        const struct tile_request request = chunk_request(&chunks->file, index);
        cache_prefill(&request);
        sched_yield(); /* a reader that was woken on this core has the more urgent work */
    }
    free(job);
}

static bool offer_next_chunks(struct stream *stream)
{
    const uint64_t end = min_u64(stream->end_chunk + (stream->file.costly ? 1 : CHEAP_CHUNKS_PER_JOB),
                                 div_up(stream->file.size, CHUNK_BYTES));
    struct chunk_job *chunks = malloc(sizeof *chunks);
    if (!chunks)
        return false;
    *chunks = (struct chunk_job){{.run = run_chunk_job}, stream->file, stream->end_chunk, end};
    if (!pool_offer(&chunks->job)) {
        free(chunks);
        return false;
    }
    stream->end_chunk = end;
    return true;
}

static void follow_reader(struct stream *stream, uint64_t start, uint64_t end)
{
    const uint64_t run = stream->run_end - stream->run_start, slack = min_u64(run, ORDER_SLACK);
    if (start > stream->run_end + slack || start + slack < stream->run_end) {
        stream->run_start = stream->run_end = start;
        stream->first_chunk = stream->end_chunk = 0;
    }
    const bool earned =
        stream->run_end - stream->run_start >= MIN_RUN_BYTES || (start == 0 && end > MAX_READ_BYTES / 2);
    stream->run_end = max_u64(stream->run_end, end);
    if (stream->ahead != AHEAD_ALWAYS &&
        !(earned && (stream->file.costly || stream->ahead == AHEAD_IF_IN_ORDER)))
        return;

    const uint64_t next_chunk = div_up(stream->run_end, CHUNK_BYTES);
    if (stream->end_chunk < next_chunk)
        stream->first_chunk = stream->end_chunk = next_chunk;
    const size_t chunks = 2 * (stream->file.costly ? pool_threads() : CHEAP_CHUNKS_PER_JOB);
    const uint64_t ahead = min_u64(end - start + chunks * CHUNK_BYTES, MAX_AHEAD_BYTES);
    while (stream->end_chunk * CHUNK_BYTES < min_u64(stream->run_end + ahead, stream->file.size) &&
           offer_next_chunks(stream))
        continue;
}

/* A chunk that fails may do so outside the range, which is then computed on its own. */
static bool add_from_chunk(const struct file *file, uint64_t offset, size_t length, struct pieces *out)
{
    const struct tile_request request = chunk_request(file, offset / CHUNK_BYTES);
    struct error ignored;
    const uint8_t *bytes = cache_acquire(&request, &ignored);
    if (!bytes)
        return false;
    out->chunks[out->count].bytes = bytes;
    out->chunks[out->count].spent = offset % CHUNK_BYTES + length == request.size && !file->costly;
    out->vectors[out->count++] = (struct iovec){(uint8_t *)bytes + offset % CHUNK_BYTES, length};
    return true;
}

bool stream_read(struct stream *stream, uint64_t offset, size_t length, uint8_t *buffer, struct pieces *out,
                 struct error *err)
{
    const struct file *file = &stream->file;
    *out = (struct pieces){0};
    if (offset >= file->size)
        return true;
    const uint64_t end = min_u64(offset + length, file->size);
    pthread_mutex_lock(&stream->lock);
    const uint64_t ahead_start = stream->first_chunk * CHUNK_BYTES,
                   ahead_end = stream->end_chunk * CHUNK_BYTES;
    follow_reader(stream, offset, end);
    pthread_mutex_unlock(&stream->lock);

    for (size_t taken; offset < end; offset += taken, buffer += taken) {
        if (offset >= ahead_start && offset < ahead_end) {
            taken = min_u64(end - offset, CHUNK_BYTES - offset % CHUNK_BYTES);
            if (add_from_chunk(file, offset, taken, out))
                continue;
        } else {
            taken = (offset < ahead_start ? min_u64(end, ahead_start) : end) - offset;
        }
        if (!file->read(file, offset, taken, buffer, err))
            return false;
        out->vectors[out->count++] = (struct iovec){buffer, taken};
    }
    return true;
}

void pieces_release(struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->chunks[i].bytes)
            (pieces->chunks[i].spent ? cache_release_spent : cache_release)(pieces->chunks[i].bytes);
}
