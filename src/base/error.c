#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_CONTEXT = 400 };

void set_error(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->kind = kind;
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
}

static void prefix(struct error *err, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
static void prefix(struct error *err, const char *format, va_list args)
{
    char context[MAX_CONTEXT];
    vsnprintf(context, sizeof context, format, args);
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
