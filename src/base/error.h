/* A function that can fail returns false or NULL and describes the fault where it finds it; callers prefix
 * context. */
#pragma once

#include <stdbool.h>

enum error_kind {
    ERR_IO = 1,
    ERR_NOMEM,
    ERR_CORRUPT,
    ERR_UNSUPPORTED, /* sound, but past a limit or of a kind that is not served */
    ERR_ABSENT,      /* no such file in the tree; the text says why */
    ERR_USAGE,
};

struct error {
    enum error_kind kind;
    char text[1024];
};

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* Quotes a checkpoint's name in a message, cut so that the cause after it still fits. */
#define QUOTED "'%.200s'"

void set_error(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
void prefix_error(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* An ERR_IO of the formatted context and errno's text. */
void set_system_error(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* All are false, so that a failure is one statement: return fail(err, ...); */
#define fail(...) (set_error(__VA_ARGS__), false)
#define fail_within(...) (prefix_error(__VA_ARGS__), false)
#define fail_errno(...) (set_system_error(__VA_ARGS__), false)
#define fail_memory(err) fail(err, ERR_NOMEM, "out of memory")
