#include "base/pool.h"

#include <errno.h>
#include <sched.h>

#include "base/bytes.h"

enum { STACK_BYTES = 2 * MIB, QUEUED_JOBS_PER_THREAD = 8 };

struct loop {
    task_fn *task;
    void *context;
    size_t count, begun, running, failed_index;
    struct error *err;
    struct loop *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work_added, task_ended;
    pthread_t workers[MAX_THREADS];
    size_t worker_count, queued;
    struct loop *loops;
    struct job *first_job, *last_job;
    bool stopping;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .work_added = PTHREAD_COND_INITIALIZER,
          .task_ended = PTHREAD_COND_INITIALIZER};

size_t usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : MAX_THREADS;
}

sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    return signals;
}

bool start_thread(pthread_t *thread, void *(*run)(void *), void *context, struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t blocked = stop_signals(), before;
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const int status = pthread_create(thread, &attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    errno = status;
    return status == 0 || fail_errno(err, "cannot start a thread (try a lower -o threads=N)");
}

static bool has_task(const struct loop *loop)
{
    return loop->begun < loop->count && loop->failed_index == SIZE_MAX;
}

/* Called and left with the lock held. */
static void run_task(struct loop *loop)
{
    const size_t index = loop->begun++;
    loop->running++;
    pthread_mutex_unlock(&pool.lock);
    struct error err;
    const bool ok = loop->task(loop->context, index, &err);
    pthread_mutex_lock(&pool.lock);
    if (!ok && index < loop->failed_index) {
        loop->failed_index = index;
        *loop->err = err;
    }
    if (--loop->running == 0 && !has_task(loop))
        pthread_cond_broadcast(&pool.task_ended);
}

static void run_job(void)
{
    struct job *job = pool.first_job;
    pool.first_job = job->next;
    pool.queued--;
    pthread_mutex_unlock(&pool.lock);
    job->run(job);
    pthread_mutex_lock(&pool.lock);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        /* Somebody is waiting for a loop, so loops come before jobs. */
        struct loop *loop = pool.loops;
        while (loop && !(has_task(loop) && loop->running < pool.worker_count))
            loop = loop->next;
        if (loop)
            run_task(loop);
        else if (pool.first_job)
            run_job();
        else if (pool.stopping)
            break;
        else
            pthread_cond_wait(&pool.work_added, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

bool pool_start(size_t threads, struct error *err)
{
    pthread_mutex_lock(&pool.lock);
    bool ok = true;
    while (threads > 1 && pool.worker_count < threads &&
           (ok = start_thread(&pool.workers[pool.worker_count], work, NULL, err)))
        pool.worker_count++;
    pthread_mutex_unlock(&pool.lock);
    return ok;
}

void pool_stop(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_cond_broadcast(&pool.work_added);
    pthread_mutex_unlock(&pool.lock);
    for (size_t i = 0; i < pool.worker_count; i++)
        pthread_join(pool.workers[i], NULL);
    pool.worker_count = 0;
    pool.stopping = false;
}

size_t pool_threads(void)
{
    return max_u64(pool.worker_count, 1);
}

bool parallel_for(size_t count, task_fn *task, void *context, struct error *err)
{
    if (count == 1)
        return task(context, 0, err);
    pthread_mutex_lock(&pool.lock);
    struct loop loop = {task, context, count, .failed_index = SIZE_MAX, .err = err, .next = pool.loops};
    pool.loops = &loop;
    for (size_t helpers = 1; helpers < min_u64(count, pool.worker_count); helpers++)
        pthread_cond_signal(&pool.work_added);
    while (has_task(&loop))
        run_task(&loop);
    while (loop.running)
        pthread_cond_wait(&pool.task_ended, &pool.lock);
    struct loop **link = &pool.loops;
    while (*link != &loop)
        link = &(*link)->next;
    *link = loop.next;
    pthread_mutex_unlock(&pool.lock);
    return loop.failed_index == SIZE_MAX;
}

bool pool_offer(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    const bool taken = pool.queued < pool.worker_count * QUEUED_JOBS_PER_THREAD;
    if (taken) {
        job->next = NULL;
        *(pool.first_job ? &pool.last_job->next : &pool.first_job) = job;
        pool.last_job = job;
        pool.queued++;
    }
    pthread_mutex_unlock(&pool.lock);
    if (taken)
        pthread_cond_signal(&pool.work_added);
    return taken;
}
