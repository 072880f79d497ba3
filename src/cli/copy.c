#include "cli/copy.h"

#include <errno.h>
#include <unistd.h>

static bool write_all(int fd, struct iovec *vectors, size_t count)
{
    while (count) {
        const ssize_t result = writev(fd, vectors, (int)count);
        if (result < 0 && errno != EINTR)
            return false;
        size_t written = result < 0 ? 0 : result;
        for (; count && written >= vectors->iov_len; vectors++, count--)
            written -= vectors->iov_len;
        if (count)
            *vectors = (struct iovec){(char *)vectors->iov_base + written, vectors->iov_len - written};
    }
    return true;
}

atomic_int copy_interruption;

bool copy_file(struct file file, enum ahead ahead, int fd, const char *destination, struct progress *progress,
               struct error *err)
{
    uint8_t *buffer = malloc(min_u64(file.size, MAX_READ_BYTES) + 1);
    struct stream stream = stream_of(file);
    stream.ahead = ahead;
    bool ok = buffer || fail_memory(err);
    for (uint64_t offset = 0; ok && offset < file.size; offset += MAX_READ_BYTES) {
        struct pieces pieces;
        ok = stream_read(&stream, offset, MAX_READ_BYTES, buffer, &pieces, err) &&
             (write_all(fd, pieces.vectors, pieces.count) || fail_errno(err, "%s", destination)) &&
             (!copy_interruption || fail(err, ERR_IO, "%s: interrupted", destination));
        pieces_release(&pieces);
        progress_add(progress, min_u64(MAX_READ_BYTES, file.size - offset));
    }
    free(buffer);
    return ok;
}
