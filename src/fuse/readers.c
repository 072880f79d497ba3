#include "fuse/readers.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/bytes.h"

enum {
    /* A larger request through the page cache is the reader's own size. The kernel starts a file with this
     * much only for a mapping, or for a read of more than 32 KiB. */
    KERNEL_AHEAD_BYTES = 128 * KIB,
    /* Below this, a round trip per read costs more than the page cache's extra copy. */
    SMALL_DIRECT_BYTES = 32 * KIB + 1,
    /* Few programs take this much in small pieces, and in the page cache it would push out its own source. */
    HUGE_FILE_BYTES = GIB,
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
    bool large, maps, has_opened_twice, counted;
} processes[256];

static struct program {
    uint64_t hash;
    unsigned large_processes;
} programs[64];

/* Then no more is guessed from a file's size: each mapping of a direct handle drops the file's cached pages.
 */
static bool direct_was_wrong;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A request names a thread, and a server opens its files on any of many. */
static pid_t process_of(pid_t thread, uint64_t *program)
{
    char path[32], status[256] = {0};
    snprintf(path, sizeof path, "/proc/%d/status", thread);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const bool known = fd >= 0 && read(fd, status, sizeof status - 1) > 0;
    if (fd >= 0)
        close(fd);
    const char *group = known ? strstr(status, "\nTgid:") : NULL;
    *program = XXH3_64bits(status, strcspn(status, "\n"));
    return group ? (pid_t)strtol(group + strlen("\nTgid:"), NULL, 10) : thread;
}

/* These size their reads by st_blksize. */
static bool is_known_large(uint64_t hash)
{
    static const char *const names[] = {"Name:\tcat", "Name:\tcp"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (hash == XXH3_64bits(names[i], strlen(names[i])))
            return true;
    return false;
}

static struct program *program_slot(uint64_t hash)
{
    struct program *program = &programs[hash % COUNT_OF(programs)];
    if (program->hash != hash)
        *program = (struct program){hash, is_known_large(hash) ? LARGE_PROCESSES_IN_A_ROW : 0};
    return program;
}

bool reader_opens(pid_t thread, uint64_t file_bytes, struct reader *out)
{
    uint64_t program;
    const pid_t pid = process_of(thread, &program);
    pthread_mutex_lock(&lock);
    struct process *process = &processes[(size_t)pid % COUNT_OF(processes)];
    if (process->reader.pid == pid) {
        process->has_opened_twice = true;
        program_slot(process->reader.program)->large_processes -=
            process->counted && program_slot(process->reader.program)->large_processes;
        process->counted = false;
    } else {
        *process = (struct process){
            {pid, program}, .large = program_slot(program)->large_processes >= LARGE_PROCESSES_IN_A_ROW};
    }
    *out = process->reader;
    const bool large = process->large || (file_bytes >= HUGE_FILE_BYTES && !direct_was_wrong);
    pthread_mutex_unlock(&lock);
    return large;
}

static void note_large(struct process *process)
{
    process->large = true;
    process->small_run = 0;
    /* A process that opens many files earns direct I/O by itself, and says nothing of its program. */
    if (!process->has_opened_twice && !process->counted) {
        process->counted = true;
        program_slot(process->reader.program)->large_processes++;
    }
}

static void note_small(struct process *process)
{
    process->large = false;
    direct_was_wrong = true;
    program_slot(process->reader.program)->large_processes = 0;
}

static void note(struct process *process, uint64_t offset, size_t size, enum route route)
{
    const bool starts_large = offset == 0 && size == KERNEL_AHEAD_BYTES && !process->maps;
    if (route == BY_MAPPING) {
        process->maps = true;
        note_small(process);
    } else if (route == BY_DIRECT_IO ? size >= SMALL_DIRECT_BYTES
                                     : size > KERNEL_AHEAD_BYTES || starts_large) {
        note_large(process);
    } else if (route == BY_DIRECT_IO && ++process->small_run == SMALL_RUN) {
        note_small(process);
    }
}

void reader_requested(const struct reader *reader, uint64_t offset, size_t size, enum route route)
{
    pthread_mutex_lock(&lock);
    struct process *process = &processes[(size_t)reader->pid % COUNT_OF(processes)];
    if (process->reader.pid == reader->pid)
        note(process, offset, size, route);
    pthread_mutex_unlock(&lock);
}
