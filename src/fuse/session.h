/* Makes and mounts a libfuse session, turning whatever libfuse and fusermount3 print into one error. */
#pragma once

#include "fuse/filesystem.h"

/* `mount_point` is absolute, since the daemon leaves its folder. */
struct fuse_session *session_mount(struct filesystem *fs, const char *mount_point,
                                   const struct mount_options *options, struct error *err);
