/* One escaped line per message, to standard error or, in the daemon, to syslog. */
#pragma once

#include "base/error.h"

void log_to_syslog(void);

/* A fault that every read meets is worth one line: a message that was logged lately is dropped. */
void log_error(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
