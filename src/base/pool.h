/* The process's worker threads. Before pool_start(), and with one thread, callers do all their own work. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stddef.h>

#include "base/error.h"

enum { MAX_THREADS = 1024 };

/* The CPUs that this process may use. */
size_t usable_cpus(void);

/* SIGINT, SIGTERM and SIGHUP. */
sigset_t stop_signals(void);

/* A thread that leaves signals to the main one. */
bool start_thread(pthread_t *thread, void *(*run)(void *), void *context, struct error *err);

bool pool_start(size_t threads, struct error *err);
/* Finishes what is queued, then joins the workers. */
void pool_stop(void);
size_t pool_threads(void);

typedef bool task_fn(void *context, size_t index, struct error *err);

/* Runs tasks 0 to count - 1, begun in order, on the caller and any idle workers. May be nested.
 * After a failure no more begin, and the error is that of the lowest index. */
bool parallel_for(size_t count, task_fn *task, void *context, struct error *err);

/* Work that nobody waits for. `run` owns the job. */
struct job {
    void (*run)(struct job *);
    struct job *next;
};

/* False, with the job still the caller's, when the workers already have enough to do. */
bool pool_offer(struct job *job);
