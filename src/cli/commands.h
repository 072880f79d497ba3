#pragma once

#include "cli/arguments.h"

enum exit_status { EXIT_DONE, EXIT_FOUND, EXIT_FAILED };

/* `tree` is that of the first operand, and the operands start after the command's name. */
typedef enum exit_status command_fn(const struct tree *tree, const struct arguments *arguments,
                                    struct error *err);

command_fn run_ls, run_cat, run_export, run_check, run_diff;

static inline enum exit_status done_if(bool ok)
{
    return ok ? EXIT_DONE : EXIT_FAILED;
}
