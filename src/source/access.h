#pragma once

#include "source/source.h"

struct access {
    uid_t owner;
    gid_t group;
    mode_t readable;
};

/* The owner and group of the most private source, with read permissions that admit only those who can read
 * every source. */
struct access sources_access(const struct sources *sources);
