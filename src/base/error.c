#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_CONTEXT = 400 };

/* Text that is too long loses its middle, since a path ends in the file's name and a message in the cause. */
static void format_to_fit(char *out, size_t size, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));
static void format_to_fit(char *out, size_t size, const char *format, va_list args)
{
    static const char gap[] = "...";
    char text[2 * PATH_MAX];
    vsnprintf(text, sizeof text, format, args);
    const size_t length = strlen(text), head = size / 4, tail = size - head - sizeof gap;
    if (length < size)
        stpcpy(out, text);
    else
        stpcpy(stpcpy(mempcpy(out, text, head), gap), text + length - tail);
}

void set_error(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->kind = kind;
    format_to_fit(err->text, sizeof err->text, format, args);
    va_end(args);
}

static void prefix(struct error *err, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
static void prefix(struct error *err, const char *format, va_list args)
{
    char context[MAX_CONTEXT];
    format_to_fit(context, sizeof context, format, args);
    const struct error cause = *err;
    set_error(err, cause.kind, "%s: %s", context, cause.text);
}

void prefix_error(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    prefix(err, format, args);
    va_end(args);
}

void set_system_error(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set_error(err, errno == ENOMEM ? ERR_NOMEM : ERR_IO, "%s", strerror(errno));
    prefix(err, format, args);
    va_end(args);
}
