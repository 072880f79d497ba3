#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <syslog.h>
#include <xxhash.h>

#include "base/bytes.h"
#include "base/text.h"

enum { MAX_MESSAGE = 1400 };

static bool use_syslog;

void log_to_syslog(void)
{
    openlog("ckptfs", LOG_PID, LOG_DAEMON);
    use_syslog = true;
}

static bool logged_lately(const char *message)
{
    static _Atomic uint64_t recent[1024];
    const uint64_t hash = XXH3_64bits(message, strlen(message));
    return atomic_exchange(&recent[hash % COUNT_OF(recent)], hash) == hash;
}

static void log_line(int priority, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
static void log_line(int priority, const char *format, va_list args)
{
    char message[MAX_MESSAGE], line[ESCAPED_SIZE(MAX_MESSAGE)];
    vsnprintf(message, sizeof message, format, args);
    if (logged_lately(message))
        return;
    escape_text(line, message, strlen(message), "");
    if (use_syslog)
        syslog(priority, "%s", line);
    else
        fprintf(stderr, "ckptfs: %s%s\n", priority == LOG_WARNING ? "warning: " : "", line);
}

void log_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line(LOG_ERR, format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line(LOG_WARNING, format, args);
    va_end(args);
}
