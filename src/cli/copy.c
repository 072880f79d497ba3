#include "cli/copy.h"

#include <errno.h>
#include <unistd.h>

#include "views/stream.h"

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

bool copy_file(struct file file, int fd, const char *destination, struct progress *progress,
               struct error *err)
{
    static _Alignas(64) uint8_t buffer[MAX_READ_BYTES];
    struct stream stream = stream_of(file);
    stream.always_ahead = true;
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < file.size; offset += sizeof buffer) {
        struct pieces pieces;
        ok = stream_read(&stream, offset, sizeof buffer, buffer, &pieces, err) &&
             (write_all(fd, pieces.vectors, pieces.count) || fail_errno(err, "%s", destination));
        pieces_release(&pieces);
        progress_add(progress, min_u64(sizeof buffer, file.size - offset));
    }
    return ok;
}
