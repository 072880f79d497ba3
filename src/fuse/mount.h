#pragma once

#include "tree/tree.h"

enum cache_mode { CACHE_AUTO, CACHE_ALWAYS, CACHE_NEVER };

enum { FROM_SOURCES = -1 };

struct mount_options {
    bool foreground;
    size_t threads;
    enum cache_mode cache;
    int64_t uid, gid, umask;        /* or FROM_SOURCES */
    ARRAY_OF(const char *) libfuse; /* the -o options that are not ours */
};

/* Fails, naming the option, unless libfuse knows all of those that are not ours. */
bool check_libfuse_options(const struct mount_options *options, struct error *err);

/* Serves the tree until it is unmounted or a signal comes. Unless in the foreground, that happens in a child,
 * and the calling process exits once the mount answers. */
bool mount_and_serve(const struct tree *tree, const char *mount_point, const struct mount_options *options,
                     struct error *err);
