/* Goes into the background only once the mount answers, so that any failure before that reaches the user's
 * terminal. */
#pragma once

#include "base/error.h"

/* Returns only in the child. The parent exits with 0 at daemon_ready(), or as the child does if that comes
 * first. */
bool daemon_fork(int *ready_fd, struct error *err);

void daemon_ready(int ready_fd);
