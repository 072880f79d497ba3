#pragma once

#include "cli/progress.h"
#include "views/stream.h"

/* The signal, once a handler has set it, at which every copy fails. */
extern atomic_int copy_interruption;

/* Writes all of a file in order while the workers compute ahead. `destination` names `fd` in messages. */
bool copy_file(struct file file, enum ahead ahead, int fd, const char *destination, struct progress *progress,
               struct error *err);
