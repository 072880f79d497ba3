/* Linked into a copy of ckptfs, in which the allocation or thread start numbered $CKPTFS_FAIL_AT fails.
 * With 0, none does, and their count is printed at the exit. */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/memory.h"

static atomic_long calls;
static long fail_at;

__attribute__((constructor)) static void read_setting(void)
{
    const char *setting = getenv("CKPTFS_FAIL_AT");
    fail_at = setting ? strtol(setting, NULL, 10) : 0;
}

__attribute__((destructor)) static void print_count(void)
{
    if (fail_at == 0)
        fprintf(stderr, "%ld\n", (long)calls);
}

/* base/json.c says why a parse that runs out of memory leaks. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:budgeted_malloc";
}

static bool fails_now(void)
{
    if (atomic_fetch_add(&calls, 1) + 1 != fail_at)
        return false;
    errno = ENOMEM;
    return true;
}

static void *no_memory(struct error *err)
{
    (void)fail_memory(err);
    return NULL;
}

#define WRAP(type, name, parameters, arguments, failure)          \
    type __real_##name parameters, __wrap_##name parameters;      \
    type __wrap_##name parameters                                 \
    {                                                             \
        return fails_now() ? (failure) : __real_##name arguments; \
    }

typedef void *pointer;
typedef void *thread_fn(void *);

/* clang-format off */
WRAP(pointer, malloc, (size_t size), (size), NULL)
WRAP(pointer, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(pointer, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(pointer, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
WRAP(pointer, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(int, vasprintf, (char **out, const char *format, va_list args), (out, format, args), -1)
WRAP(int, pthread_create, (pthread_t *id, const pthread_attr_t *how, thread_fn *run, void *with), (id, how, run, with), EAGAIN)
/* An arena seldom calls malloc, so its callers' failure paths need failures of their own. */
WRAP(pointer, arena_allocate, (struct arena *arena, size_t count, size_t size, struct error *err), (arena, count, size, err), no_memory(err))
WRAP(pointer, arena_copy, (struct arena *arena, const void *bytes, size_t size, struct error *err), (arena, bytes, size, err), no_memory(err))
/* clang-format on */
