#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/log.h"
#include "base/pool.h"
#include "cli/commands.h"

struct command {
    const char *name; /* NULL for mount, which has none */
    const char *usage, *summary;
    command_fn *run;
    size_t min_operands, max_operands;
    unsigned flags;
};

static enum exit_status run_mount(const struct tree *tree, const struct arguments *arguments,
                                  struct error *err)
{
    return done_if(mount_and_serve(tree, arguments->operands[1], &arguments->mount, err));
}

static const struct command commands[] = {
    {NULL, "CHECKPOINT MOUNTPOINT [-f]", "mount; -f stays in the foreground", run_mount, 2, 2,
     FLAG_FOREGROUND},
    {"ls", "ls CHECKPOINT [--json]", "list the tensors", run_ls, 1, 1, FLAG_JSON},
    {"cat", "cat CHECKPOINT PATH...", "print files of the tree, without a mount", run_cat, 2, SIZE_MAX, 0},
    {"export", "export CHECKPOINT PATH DEST [--force]",
     "copy a file or folder of the tree; --force overwrites", run_export, 3, 3, FLAG_FORCE},
    {"check", "check CHECKPOINT [--json]", "read everything; report NaN, Inf and damage", run_check, 1, 1,
     FLAG_JSON},
    {"diff", "diff A B [--json] [--atol X] [--rtol X] [--key-a NAME] [--key-b NAME]",
     "compare tensor by tensor; equal means |B - A| <= atol + rtol * |A|", run_diff, 2, 2,
     FLAG_JSON | FLAG_ATOL | FLAG_RTOL | FLAG_KEY_A | FLAG_KEY_B},
};

static void print_help(void)
{
    puts("Shows a model checkpoint as files: each tensor, in any dtype, computed when read.\n\nUsage:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  ckptfs %s\n      %s\n", commands[i].usage, commands[i].summary);
    puts("  fusermount3 -u MOUNTPOINT\n      unmount\n\n"
         "CHECKPOINT is a safetensors, PyTorch, GGUF, NumPy or ONNX file, a shard index, or a model's "
         "folder.\n\n"
         "Every command takes -o OPTION,...:\n"
         "  key=NAME                  only the tensors under NAME., without that prefix\n"
         "  variant=NAME              a file variant in a folder, such as fp16\n"
         "  recipe=FILE|llama2c|llmc  add the recipe's files under recipes/; repeatable\n"
         "  threads=N                 threads that compute (default: one for each CPU)\n"
         "  simd=LEVEL                use at most portable, neon, avx2 or avx512\n"
         "  cache=auto|always|never   whether reads go through the page cache (default: auto)\n"
         "  allow_other               let other users in, as the permissions allow\n"
         "  uid=N, gid=N, umask=OCTAL the owner and permissions (default: the checkpoint's)\n"
         "  and libfuse's own; see mount.fuse3(8).\n\n"
         "Exit status: 0 done, 1 check or diff found something, 2 failure.");
}

static const struct command *choose_command(struct arguments *arguments)
{
    for (size_t i = 1; i < COUNT_OF(commands) && arguments->operand_count; i++) {
        if (strcmp(arguments->operands[0], commands[i].name) == 0) {
            arguments->operands++;
            arguments->operand_count--;
            return &commands[i];
        }
    }
    return &commands[0];
}

static bool check_usage(const struct command *command, const struct arguments *arguments, struct error *err)
{
    if (arguments->operand_count < command->min_operands || arguments->operand_count > command->max_operands)
        return fail(err, ERR_USAGE, "usage: ckptfs %s; 'ckptfs --help' lists all commands", command->usage);
    if (arguments->flags & ~command->flags)
        return fail(err, ERR_USAGE, "--%s does not apply here; usage: ckptfs %s",
                    flag_name(arguments->flags & ~command->flags), command->usage);
    return check_libfuse_options(&arguments->mount, err);
}

/* A source or a pipe that took the number of a closed stream would be replaced when the daemon leaves its
 * terminal. Writing to these still fails. */
static void occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDONLY);
}

static void tune_process(void)
{
    /* Each shard keeps a descriptor while they last. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Tiles pass between threads, and should be reused from one heap rather than faulted in afresh. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, (int)(MAX_TILE_BYTES + MIB));
    mallopt(M_TRIM_THRESHOLD, (int)MAX_TILE_BYTES);
}

static enum exit_status run_command(struct arguments *arguments, struct error *err)
{
    const struct command *command = choose_command(arguments);
    if (!check_usage(command, arguments, err))
        return EXIT_FAILED;
    tune_process();
    struct checkpoint *checkpoint = checkpoint_open(arguments->operands[0], &arguments->checkpoint, err);
    const struct tree_options options = {arguments->recipes.items, arguments->recipes.count};
    struct tree *tree = checkpoint ? tree_open(checkpoint, &options, err) : NULL;
    /* Threads do not survive a fork, so a mount starts its own. */
    const bool ready = tree && (command->run == run_mount || pool_start(arguments->mount.threads, err));
    const enum exit_status status = ready ? command->run(tree, arguments, err) : EXIT_FAILED;
    pool_stop();
    tree_close(tree);
    checkpoint_close(checkpoint);
    return status;
}

static enum exit_status run(struct arguments *arguments, struct error *err)
{
    const enum simd_level level = kernels_select(arguments->simd_cap);
    enum exit_status status = EXIT_DONE;
    if (arguments->help)
        print_help();
    else if (arguments->version)
        printf("ckptfs %s (SIMD level: %s)\n", CKPTFS_VERSION, simd_level_names[level]);
    else
        status = run_command(arguments, err);
    if (status != EXIT_FAILED && (fflush(stdout) != 0 || ferror(stdout)))
        return done_if(fail_errno(err, "standard output"));
    return status;
}

int main(int argc, char **argv)
{
    struct arguments arguments;
    struct error err;
    occupy_closed_streams();
    const enum exit_status status =
        parse_arguments(argc, argv, &arguments, &err) ? run(&arguments, &err) : EXIT_FAILED;
    if (status == EXIT_FAILED)
        log_error("%s", err.text);
    arguments_free(&arguments);
    return status;
}
