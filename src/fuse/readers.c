#include "fuse/readers.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/bytes.h"

enum {
    /* The kernel reads 128 KiB ahead, so a larger request through the page cache is the reader's own size. */
    LARGE_CACHED_BYTES = 256 * KIB,
    /* Below this, a round trip per read costs more than the page cache's extra copy. */
    SMALL_DIRECT_BYTES = 64 * KIB,
    /* A large reader makes some small requests too: a header, or the end of an unaligned read. */
    SMALL_RUN = 8,
    /* As in a shell loop of cat. A program such as python, whose runs read in different ways, rarely gets
       there. */
    LARGE_PROCESSES_IN_A_ROW = 3,
};

/* Both tables forget on a collision, which only costs speed. */
static struct process {
    struct reader reader;
    unsigned small_run;
    bool large, has_opened_twice, counted;
} processes[256];

static struct program {
    uint64_t hash;
    unsigned large_processes;
} programs[64];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t program_of(pid_t pid)
{
    char path[32], name[16];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const ssize_t length = read(fd, name, sizeof name);
    close(fd);
    return XXH3_64bits(name, length < 0 ? 0 : length);
}

static struct program *program_slot(uint64_t hash)
{
    struct program *program = &programs[hash % COUNT_OF(programs)];
    if (program->hash != hash)
        *program = (struct program){.hash = hash};
    return program;
}

bool reader_opens(pid_t pid, struct reader *out)
{
    pthread_mutex_lock(&lock);
    struct process *process = &processes[(size_t)pid % COUNT_OF(processes)];
    if (process->reader.pid == pid) {
        process->has_opened_twice = true;
        program_slot(process->reader.program)->large_processes -=
            process->counted && program_slot(process->reader.program)->large_processes;
        process->counted = false;
    } else {
        const uint64_t program = program_of(pid);
        *process = (struct process){
            {pid, program}, .large = program_slot(program)->large_processes >= LARGE_PROCESSES_IN_A_ROW};
    }
    *out = process->reader;
    const bool large = process->large;
    pthread_mutex_unlock(&lock);
    return large;
}

void reader_requested(const struct reader *reader, size_t size, bool direct)
{
    pthread_mutex_lock(&lock);
    struct process *process = &processes[(size_t)reader->pid % COUNT_OF(processes)];
    if (process->reader.pid == reader->pid && size >= (direct ? SMALL_DIRECT_BYTES : LARGE_CACHED_BYTES)) {
        process->large = true;
        process->small_run = 0;
        /* A process that opens many files earns direct I/O by itself, and says nothing of its program. */
        if (!process->has_opened_twice && !process->counted) {
            process->counted = true;
            program_slot(reader->program)->large_processes++;
        }
    } else if (process->reader.pid == reader->pid && direct && ++process->small_run == SMALL_RUN) {
        process->large = false;
        program_slot(reader->program)->large_processes = 0;
    }
    pthread_mutex_unlock(&lock);
}
