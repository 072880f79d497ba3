#include "fuse/solo.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

enum {
    /* Requests in a row from one thread of one program. */
    SOLO_RUN = 4,
    /* Enough for a reader to wake, get a megabyte of fresh memory and ask again. */
    WATCH_NS = 150 * 1000,
    /* After this long without a new request, the soloist is idle or held up, and the others return. */
    STALL_NS = 4 * 1000 * 1000,
    NS_PER_SECOND = 1000 * 1000 * 1000,
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    pid_t requester;
    uint64_t run;
    _Atomic size_t serving;
} solo = {.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void solo_start(size_t threads)
{
    solo.serving = threads;
}

static void end_solo(void)
{
    solo.run = 0;
    pthread_cond_broadcast(&solo.ended);
}

void solo_note(pid_t requester)
{
    pthread_mutex_lock(&solo.lock);
    /* The kernel's own requests, such as a release, have no requester. */
    if (requester && requester != solo.requester) {
        solo.requester = requester;
        end_solo();
    }
    solo.run++;
    pthread_mutex_unlock(&solo.lock);
}

/* Called and left with the lock held. */
static void stand_aside(void)
{
    solo.serving--;
    while (solo.run >= SOLO_RUN) {
        const uint64_t run = solo.run;
        const int64_t until = now_ns() + STALL_NS;
        const struct timespec deadline = {until / NS_PER_SECOND, until % NS_PER_SECOND};
        if (pthread_cond_clockwait(&solo.ended, &solo.lock, CLOCK_MONOTONIC, &deadline) != 0 &&
            solo.run == run)
            end_solo();
    }
    solo.serving++;
}

void solo_wait(int fd)
{
    pthread_mutex_lock(&solo.lock);
    if (solo.serving > 1)
        stand_aside();
    pthread_mutex_unlock(&solo.lock);
    struct pollfd requests = {.fd = fd, .events = POLLIN};
    for (const int64_t until = now_ns() + WATCH_NS;
         solo.serving == 1 && poll(&requests, 1, 0) == 0 && now_ns() < until;)
        sched_yield();
}
