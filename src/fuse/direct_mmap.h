/* A shared mmap of a file that was opened for direct I/O fails unless the mount asked for it at INIT
 * (Linux 6.6). */
#pragma once

#include <stdbool.h>

#include "fuse/libfuse.h"

/* After mounting and before the first request. */
void prepare_direct_mmap(struct fuse_session *session);

/* From the init handler. False if the kernel or libfuse is too old. */
bool allow_direct_mmap(struct fuse_conn_info *connection);
