/* A read-only mapping of a whole file that survives the file's truncation and keeps its page tables small. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/bytes.h"
#include "base/error.h"

struct mapping {
    const uint8_t *data;
    uint64_t size;
    /* Set when a page could not be read. All of `data` then reads as zeros. */
    atomic_bool faulted;
    atomic_bool touched;
    atomic_bool *touched_regions;
    LIST_ENTRY(mapping) in_all;
};

/* Neither may run while another thread reads any mapping. */
bool mapping_open(struct mapping *mapping, int fd, uint64_t size, struct error *err);
void mapping_close(struct mapping *mapping);

/* The address of a range that is about to be read. Pages that were read earlier are unmapped as these add up.
 */
const uint8_t *mapping_bytes(struct mapping *mapping, uint64_t offset, uint64_t length);

/* Gives back the pages and page tables; `data` stays valid. */
void mapping_trim(struct mapping *mapping);

/* Where the file is now, by whatever name. False once it is deleted. */
bool mapping_current_path(const struct mapping *mapping, char *path, size_t size);
