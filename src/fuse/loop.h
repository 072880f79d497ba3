#pragma once

#include "base/error.h"
#include "fuse/libfuse.h"

/* Answers INIT, calls `on_ready`, and serves on `threads` threads until an unmount, SIGINT, SIGTERM or
 * SIGHUP. */
bool serve_requests(struct fuse_session *session, size_t threads, void (*on_ready)(void *), void *context,
                    struct error *err);

/* From before mounting, so that such a signal is not acted on until it can unmount. */
void hold_stop_signals(void);
