#include "fuse/direct_mmap.h"

#include <linux/fuse.h>

/* The headers of Linux before 5.17 have no second word of flags. */
#if !LIBFUSE_AT_LEAST(17) && LIBFUSE_AT_LEAST(14) && defined(FUSE_INIT_EXT)

/* This libfuse has no name for the flag, but lets us see the INIT request and amend its reply. */
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

/* FUSE_DIRECT_IO_ALLOW_MMAP is bit 36: bit 4 of the second word of flags. */
enum { ALLOW_MMAP_IN_FLAGS2 = 1 << 4 };

static _Atomic uint64_t offering_request;

static ssize_t read_request(int fd, void *buffer, size_t size, void *userdata)
{
    (void)userdata;
    const ssize_t length = read(fd, buffer, size);
    const struct {
        struct fuse_in_header header;
        struct fuse_init_in init;
    } *request = buffer;
    if (length >= (ssize_t)sizeof *request && request->header.opcode == FUSE_INIT &&
        request->init.flags & FUSE_INIT_EXT && request->init.flags2 & ALLOW_MMAP_IN_FLAGS2)
        offering_request = request->header.unique;
    return length;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *userdata)
{
    (void)userdata;
    if (count == 2 && ((const struct fuse_out_header *)parts[0].iov_base)->unique == offering_request) {
        struct fuse_init_out *init = parts[1].iov_base;
        init->flags |= FUSE_INIT_EXT;
        init->flags2 |= ALLOW_MMAP_IN_FLAGS2;
    }
    return writev(fd, parts, count);
}

void prepare_direct_mmap(struct fuse_session *session)
{
    static const struct fuse_custom_io io = {.read = read_request, .writev = write_reply};
    fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

bool allow_direct_mmap(struct fuse_conn_info *connection)
{
    (void)connection;
    return offering_request != 0;
}

#else

void prepare_direct_mmap(struct fuse_session *session)
{
    (void)session;
}

bool allow_direct_mmap(struct fuse_conn_info *connection)
{
#if LIBFUSE_AT_LEAST(17)
    connection->want |= connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
    return connection->want & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
#else
    (void)connection;
    return false;
#endif
}

#endif
