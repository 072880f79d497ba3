#include "source/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

/* One page table covers a region. Mapped pages count as the process's memory, so the limit is a modest one.
 */
#define REGION_BYTES (2 * MIB)
#define MAX_TOUCHED_BYTES (48 * MIB)

static LIST_HEAD(, mapping) all_mappings;
static _Atomic uint64_t touched_bytes;

/* Putting zeros in the file's place lets the faulting code run to its end, where it checks the source. */
static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    const int saved_errno = errno;
    struct mapping *mapping = LIST_FIRST(&all_mappings);
    while (mapping && (uintptr_t)info->si_addr - (uintptr_t)mapping->data >= mapping->size)
        mapping = LIST_NEXT(mapping, in_all);
    if (mapping)
        mapping->faulted = true;
    if (!mapping || mmap((void *)mapping->data, mapping->size, PROT_READ,
                         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        signal(number, SIG_DFL);
    errno = saved_errno;
}

bool mapping_open(struct mapping *mapping, int fd, uint64_t size, struct error *err)
{
    *mapping = (struct mapping){.data = (const uint8_t *)""};
    if (size == 0)
        return true;
    void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return fail_errno(err, "cannot map it");
    mapping->touched_regions = allocate(div_up(size, REGION_BYTES), sizeof(atomic_bool), err);
    if (!mapping->touched_regions) {
        munmap(data, size);
        return false;
    }
    mapping->data = data;
    mapping->size = size;
    if (LIST_EMPTY(&all_mappings))
        sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, NULL);
    LIST_INSERT_HEAD(&all_mappings, mapping, in_all);
    return true;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->size == 0)
        return;
    LIST_REMOVE(mapping, in_all);
    munmap((void *)mapping->data, mapping->size);
    free((void *)mapping->touched_regions);
}

/* MADV_DONTNEED would keep the page tables. A fresh duplicate moved over the mapping frees them, needs no
 * file descriptor, and is atomic for threads that are reading. */
void mapping_trim(struct mapping *mapping)
{
    if (mapping->size == 0 || mapping->faulted)
        return;
    mapping->touched = false;
    for (size_t i = 0; i < div_up(mapping->size, REGION_BYTES); i++)
        atomic_store_explicit(&mapping->touched_regions[i], false, memory_order_relaxed);
    void *data = (void *)mapping->data, *fresh = mremap(data, 0, mapping->size, MREMAP_MAYMOVE);
    if (fresh != MAP_FAILED &&
        mremap(fresh, mapping->size, mapping->size, MREMAP_MAYMOVE | MREMAP_FIXED, data) == MAP_FAILED)
        munmap(fresh, mapping->size);
}

static void trim_all(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    touched_bytes = 0;
    for (struct mapping *mapping = LIST_FIRST(&all_mappings); mapping; mapping = LIST_NEXT(mapping, in_all))
        if (mapping->touched)
            mapping_trim(mapping);
    pthread_mutex_unlock(&lock);
}

/* Returns the bytes of the regions that were not marked yet. */
static uint64_t mark_touched(struct mapping *mapping, uint64_t offset, uint64_t length)
{
    uint64_t added = 0;
    for (size_t i = offset / REGION_BYTES; i * REGION_BYTES < offset + length; i++) {
        if (!mapping->touched_regions[i]) {
            mapping->touched_regions[i] = mapping->touched = true;
            added += min_u64(REGION_BYTES, mapping->size);
        }
    }
    return added;
}

const uint8_t *mapping_bytes(struct mapping *mapping, uint64_t offset, uint64_t length)
{
    const uint64_t added = mark_touched(mapping, offset, length);
    /* A strided read spans its whole tensor again and again, so its span may stay mapped on top of the limit.
     */
    if (added && atomic_fetch_add(&touched_bytes, added) + added > MAX_TOUCHED_BYTES + length) {
        trim_all();
        touched_bytes += mark_touched(mapping, offset, length);
    }
    return mapping->data + offset;
}

bool mapping_current_path(const struct mapping *mapping, char *path, size_t size)
{
    char link[80];
    const uintptr_t start = (uintptr_t)mapping->data;
    snprintf(link, sizeof link, "/proc/self/map_files/%zx-%zx", start,
             start + round_up(mapping->size, getpagesize()));
    const ssize_t length = readlink(link, path, size - 1);
    path[length < 0 ? 0 : length] = '\0';
    return length > 0 && !ends_with(path, " (deleted)");
}
