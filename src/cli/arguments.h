/* The command line, which every command shares. */
#pragma once

#include "convert/kernels.h"
#include "fuse/mount.h"

/* The flags that only some commands take. */
enum flag {
    FLAG_FOREGROUND = 1 << 0,
    FLAG_JSON = 1 << 1,
    FLAG_FORCE = 1 << 2,
};

struct arguments {
    char **operands;
    size_t operand_count;
    unsigned flags;
    bool help, version;
    enum simd_level simd_cap;
    struct checkpoint_options checkpoint;
    ARRAY_OF(const char *) recipes;
    struct mount_options mount;
};

/* Points into `argv`, which it edits. */
bool parse_arguments(int argc, char **argv, struct arguments *out, struct error *err);
void arguments_free(struct arguments *arguments);

/* The long name of the lowest flag in `flags`. */
const char *flag_name(unsigned flags);
