/* The command line, which every command shares. */
#pragma once

#include "convert/kernels.h"
#include "fuse/mount.h"

/* The flags that only some commands take. */
enum flag {
    FLAG_FOREGROUND = 1 << 0,
    FLAG_JSON = 1 << 1,
    FLAG_FORCE = 1 << 2,
    FLAG_ATOL = 1 << 3,
    FLAG_RTOL = 1 << 4,
    FLAG_KEY_A = 1 << 5,
    FLAG_KEY_B = 1 << 6,
};

struct arguments {
    char **operands;
    size_t operand_count;
    unsigned flags;
    bool help, version;
    enum simd_level simd_cap;
    struct checkpoint_options checkpoint, second_checkpoint;
    const char *key_a, *key_b; /* in place of key=, for one side of a diff */
    struct tolerance tolerance;
    ARRAY_OF(const char *) recipes;
    struct mount_options mount;
};

/* Points into `argv`, which it edits. */
bool parse_arguments(int argc, char **argv, struct arguments *out, struct error *err);
void arguments_free(struct arguments *arguments);

/* The long name of the lowest flag in `flags`. */
const char *flag_name(unsigned flags);
