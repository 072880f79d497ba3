/* cache=auto. Direct I/O doubles the speed of large reads and ruins that of small ones, but is chosen at
 * open, before any read. So each process, and each program, is judged by how it read the files before. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum route { BY_PAGE_CACHE, BY_DIRECT_IO, BY_MAPPING };

struct reader {
    pid_t pid;
    uint64_t program;
};

/* Identifies the process that opens a file, and says whether it reads in large pieces. */
bool reader_opens(pid_t thread, uint64_t file_bytes, struct reader *out);

void reader_requested(const struct reader *reader, uint64_t offset, size_t size, enum route route);
