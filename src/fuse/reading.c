/* Open files. Reads take turns on a few threads, which bounds their buffers and leaves threads free for
 * listings. */
#include "fuse/reading.h"

#include <errno.h>
#include <sys/queue.h>

#include "base/pool.h"
#include "fuse/filesystem.h"
#include "fuse/readers.h"
#include "views/stream.h"

struct handle {
    struct stream stream;
    struct reader reader;
    bool direct;
    LIST_ENTRY(handle) in_open;
};

struct read {
    fuse_req_t request;
    struct handle *handle;
    uint64_t offset;
    size_t size;
    STAILQ_ENTRY(read) in_waiting;
};

enum { MIN_TURNS = 4, MAX_TURNS = 16, SMALL_FILE_BYTES = 64 * KIB };

static struct {
    pthread_mutex_t lock;
    size_t idle_buffers;
    uint8_t *buffers[MAX_TURNS]; /* a turn is having one; the last returned, still in the CPU's cache, is
                                    taken first */
    uint8_t *memory;
    STAILQ_HEAD(, read) waiting;
    LIST_HEAD(, handle) open;
    atomic_uintptr_t latest; /* the handle of the latest read */
} reading = {.lock = PTHREAD_MUTEX_INITIALIZER, .waiting = STAILQ_HEAD_INITIALIZER(reading.waiting)};

size_t reading_start(size_t threads, struct error *err)
{
    const size_t turns = min_u64(max_u64(2 * threads, MIN_TURNS), MAX_TURNS);
    if (!(reading.memory = aligned_alloc(4 * KIB, turns * MAX_READ_BYTES)))
        return fail_memory(err);
    for (reading.idle_buffers = 0; reading.idle_buffers < turns; reading.idle_buffers++)
        reading.buffers[reading.idle_buffers] = reading.memory + reading.idle_buffers * MAX_READ_BYTES;
    return turns;
}

static void close_handle(struct handle *handle)
{
    pthread_mutex_lock(&reading.lock);
    LIST_REMOVE(handle, in_open);
    pthread_mutex_unlock(&reading.lock);
    free(handle);
}

void reading_stop(void)
{
    while (!LIST_EMPTY(&reading.open))
        close_handle(LIST_FIRST(&reading.open));
    free(reading.memory);
}

/* What is costly to compute is worth keeping, and a small file takes one request either way. */
static bool wants_direct(const struct filesystem *fs, struct handle *handle, pid_t pid)
{
    const struct file *file = &handle->stream.file;
    if (fs->cache == CACHE_AUTO)
        return !file->costly && file->size > SMALL_FILE_BYTES &&
               reader_opens(pid, file->size, &handle->reader);
    return fs->cache == CACHE_NEVER;
}

void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    const struct filesystem *fs = fuse_req_userdata(request);
    struct node node;
    if (!node_of_request(request, id, &node))
        return;
    struct handle *handle = malloc(sizeof *handle);
    if (!handle) {
        fuse_reply_err(request, ENOMEM);
        return;
    }
    *handle = (struct handle){.stream = stream_of(node.file)};
    handle->direct = fs->can_map_direct && wants_direct(fs, handle, fuse_req_ctx(request)->pid);
    pthread_mutex_lock(&reading.lock);
    LIST_INSERT_HEAD(&reading.open, handle, in_open);
    pthread_mutex_unlock(&reading.lock);
    info->fh = (uintptr_t)handle;
    info->direct_io = handle->direct;
    info->keep_cache = fs->cache != CACHE_NEVER;
    if (fuse_reply_open(request, info) != 0)
        close_handle(handle);
}

static struct handle *handle_of(const struct fuse_file_info *info)
{
    struct handle *handle;
    memcpy(&handle, &info->fh, sizeof info->fh);
    return handle;
}

void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    close_handle(handle_of(info));
    fuse_reply_err(request, 0);
}

static void serve(const struct read *read, uint8_t *buffer)
{
    struct pieces pieces;
    struct error err;
    if (stream_read(&read->handle->stream, read->offset, read->size, buffer, &pieces, &err))
        fuse_reply_iov(read->request, pieces.vectors, (int)pieces.count);
    else
        reply_failure(read->request, &err);
    pieces_release(&pieces);
}

/* Returns the buffer if no read is waiting for it. */
static struct read *next_waiting(uint8_t *buffer)
{
    pthread_mutex_lock(&reading.lock);
    struct read *read = STAILQ_FIRST(&reading.waiting);
    if (read)
        STAILQ_REMOVE_HEAD(&reading.waiting, in_waiting);
    else
        reading.buffers[reading.idle_buffers++] = buffer;
    pthread_mutex_unlock(&reading.lock);
    return read;
}

/* NULL if the read now waits for a turn, or has been refused. */
static uint8_t *take_turn(const struct read *read)
{
    pthread_mutex_lock(&reading.lock);
    uint8_t *buffer = reading.idle_buffers ? reading.buffers[--reading.idle_buffers] : NULL;
    struct read *waiting = buffer ? NULL : malloc(sizeof *waiting);
    if (waiting) {
        *waiting = *read;
        STAILQ_INSERT_TAIL(&reading.waiting, waiting, in_waiting);
    }
    pthread_mutex_unlock(&reading.lock);
    if (!buffer && !waiting)
        fuse_reply_err(read->request, ENOMEM);
    return buffer;
}

void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info)
{
    (void)id;
    const struct read read = {request, handle_of(info), offset, .size = min_u64(size, MAX_READ_BYTES)};
    /* Only a direct read has an owner; on a direct handle, any other is for a mapping. */
    const enum route route = !read.handle->direct ? BY_PAGE_CACHE
                             : info->lock_owner   ? BY_DIRECT_IO
                                                  : BY_MAPPING;
    if (read.handle->reader.pid)
        reader_requested(&read.handle->reader, offset, size, route);
    const bool alone = atomic_exchange(&reading.latest, (uintptr_t)read.handle) == (uintptr_t)read.handle;
    read.handle->stream.ahead = alone && route == BY_DIRECT_IO ? AHEAD_IF_IN_ORDER : AHEAD_IF_COSTLY;
    uint8_t *buffer = take_turn(&read);
    if (!buffer)
        return;
    serve(&read, buffer);
    for (struct read *waiting; (waiting = next_waiting(buffer)); free(waiting))
        serve(waiting, buffer);
}
