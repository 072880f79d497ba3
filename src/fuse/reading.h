#pragma once

#include <stddef.h>

#include "base/error.h"

/* Returns how many reads run at once, or zero on failure. */
size_t reading_start(size_t threads, struct error *err);

/* Once no handler runs. Closes the files that a lazy unmount or a signal left open. */
void reading_stop(void);
