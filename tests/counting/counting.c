/* Linked into a copy of ckptfs, which prints at its exit how many bytes it inflated. */
#include <stdatomic.h>
#include <stdio.h>
#include <zlib.h>

static atomic_long inflated;

__attribute__((destructor)) static void print_count(void)
{
    fprintf(stderr, "%ld\n", (long)inflated);
}

int __real_inflate(z_stream *stream, int flush), __wrap_inflate(z_stream *stream, int flush);
int __wrap_inflate(z_stream *stream, int flush)
{
    const unsigned room = stream->avail_out;
    const int status = __real_inflate(stream, flush);
    inflated += room - stream->avail_out;
    return status;
}
