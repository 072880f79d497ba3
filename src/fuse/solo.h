/* Waking a thread on an idle core costs more than most requests do. While one program alone makes requests,
 * one thread serves them and watches for the next, and the others stay out of its way. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

void solo_start(size_t threads);

/* Due for each request, before it is served. */
void solo_note(pid_t requester);

/* Due after each request. Returns when this thread should receive from `fd` again. */
void solo_wait(int fd);
