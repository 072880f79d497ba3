/* Plans every file first, so that a refusal writes nothing; then writes each under a temporary name and
 * renames it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/pool.h"
#include "cli/commands.h"
#include "cli/copy.h"
#include "source/access.h"

struct planned {
    const char *path;
    node_number node;
};

struct exporting {
    const struct tree *tree;
    bool force;
    mode_t mode;
    gid_t group;
    struct arena arena;
    ARRAY_OF(const char *) folders; /* those to create, parents first */
    ARRAY_OF(struct planned) files;
    uint64_t total_bytes;
    struct progress progress;
};

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* What `path` leads to decides: renaming onto a link such as /dev/stdout would destroy the link. */
static bool check_target(const struct sources *sources, const char *path, struct error *err)
{
    struct stat target, output;
    if (stat(path, &target) != 0)
        return true;
    for (size_t i = 0; i < sources->list.count; i++)
        if (is_same_file(&sources->list.items[i]->opened, &target))
            return fail(err, ERR_USAGE,
                        "%s: it is part of the checkpoint, which is never overwritten; export elsewhere",
                        path);
    if (!S_ISREG(target.st_mode))
        return fail(err, ERR_USAGE,
                    "%s: it exists and is not a regular file; 'ckptfs cat' writes to a pipe or device", path);
    return fstat(STDOUT_FILENO, &output) != 0 || !is_same_file(&output, &target) ||
           fail(err, ERR_USAGE, "%s: it is the standard output, which 'ckptfs cat' writes to", path);
}

static bool check_destination(const struct exporting *job, const char *path, struct error *err)
{
    struct stat existing;
    if (lstat(path, &existing) != 0)
        return errno == ENOENT || fail_errno(err, "%s", path);
    return check_target(&job->tree->checkpoint->sources, path, err) &&
           (job->force || fail(err, ERR_USAGE, "%s: it exists; add --force to overwrite it", path));
}

static bool plan(struct exporting *job, const struct node *node, const char *path, struct error *err)
{
    if (!node->is_folder) {
        job->total_bytes += node->file.size;
        return check_destination(job, path, err) &&
               ARRAY_PUSH(&job->files, err, (struct planned){path, node->number});
    }
    struct stat existing;
    if (stat(path, &existing) != 0) {
        if (!ARRAY_PUSH(&job->folders, err, path))
            return false;
    } else if (!S_ISDIR(existing.st_mode)) {
        return fail(err, ERR_USAGE, "%s: it exists and is not a folder; export elsewhere", path);
    }
    for (struct listed item = {.next = 0}; tree_list(job->tree, node, item.next, &item, err);) {
        const char *child = arena_printf(&job->arena, err, "%s/%s", path, item.name);
        if (!child || !plan(job, &item.node, child, err))
            return false;
    }
    return err->kind == ERR_ABSENT;
}

static bool publish(const char *temporary, const char *path, bool force)
{
    if (force)
        return rename(temporary, path) == 0;
    /* NFS has no RENAME_NOREPLACE; there, the plan's check has to do. */
    return renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && rename(temporary, path) == 0);
}

/* Reserving the room fails early on a full disk, and spares each write the allocation. */
static bool reserve(int fd, uint64_t size)
{
    return size < MIB || fallocate(fd, 0, 0, (off_t)size) == 0 || errno == EOPNOTSUPP;
}

/* What one group alone may read stays with that group, or else with the exporter. File systems without
 * permissions refuse both calls, and there it does not matter. */
static void set_permissions(const struct exporting *job, int fd)
{
    const bool for_one_group = (job->mode & (S_IRGRP | S_IROTH)) == S_IRGRP;
    fchmod(fd, for_one_group && fchown(fd, -1, job->group) != 0 ? job->mode & ~S_IRGRP : job->mode);
}

static bool export_file(void *context, size_t index, struct error *err)
{
    struct exporting *job = context;
    const char *path = job->files.items[index].path, *slash = strrchr(path, '/');
    struct node node;
    if (!tree_node(job->tree, job->files.items[index].node, &node, err))
        return false;
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%.*s.ckptfs-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    const int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "%s", path);
    set_permissions(job, fd);
    const bool cores_to_spare = job->total_bytes / pool_threads() < node.file.size;
    const enum ahead ahead = cores_to_spare ? AHEAD_ALWAYS : AHEAD_IF_COSTLY;
    bool ok = (reserve(fd, node.file.size) || fail_errno(err, "%s", path)) &&
              copy_file(node.file, ahead, fd, path, &job->progress, err);
    const bool closed = close(fd) == 0;
    ok = ok && ((closed && publish(temporary, path, job->force)) || fail_errno(err, "%s", path));
    if (!ok)
        unlink(temporary);
    return ok;
}

static void on_interruption(int number)
{
    copy_interruption = number;
}

static void catch_interruptions(void)
{
    const sigset_t signals = stop_signals();
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&signals, number) == 1 &&
            signal(number, on_interruption) == SIG_IGN) /* as under nohup */
            signal(number, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static bool carry_out(struct exporting *job, struct error *err)
{
    catch_interruptions();
    size_t created = 0;
    bool ok = true;
    for (; ok && created < job->folders.count; created += ok)
        ok = mkdir(job->folders.items[created], 0777) == 0 ||
             fail_errno(err, "%s", job->folders.items[created]);
    progress_start(&job->progress, job->total_bytes);
    ok = ok && parallel_for(job->files.count, export_file, job, err);
    progress_end(&job->progress);
    while (!ok && created)
        rmdir(job->folders.items[--created]); /* stays if it holds finished files */
    /* A shell stops its script only if the command died of the signal. */
    if (copy_interruption) {
        signal(copy_interruption, SIG_DFL);
        raise(copy_interruption);
    }
    return ok;
}

/* As with cp, a file goes into a folder that exists. */
static const char *destination_of(struct exporting *job, const struct node *node, const char *path,
                                  const char *given, struct error *err)
{
    struct stat existing;
    if (node->is_folder || stat(given, &existing) != 0 || !S_ISDIR(existing.st_mode))
        return given;
    return arena_printf(&job->arena, err, "%s/%s", given, basename(path));
}

enum exit_status run_export(const struct tree *tree, const struct arguments *arguments, struct error *err)
{
    const mode_t mask = umask(0);
    umask(mask);
    /* A private checkpoint's copy is private too. */
    const struct access access = sources_access(&tree->checkpoint->sources);
    struct exporting job = {tree, arguments->flags & FLAG_FORCE,
                            .mode = (access.readable | S_IRUSR | S_IWUSR) & ~mask, .group = access.group};
    const char *path = arguments->operands[1], *destination;
    struct node node;
    bool ok = tree_resolve(tree, path, &node, err) &&
              (destination = destination_of(&job, &node, path, arguments->operands[2], err)) &&
              plan(&job, &node, destination, err);
    if (ok) {
        checkpoint_warn(tree->checkpoint);
        ok = carry_out(&job, err);
    }
    free(job.folders.items);
    free(job.files.items);
    arena_free(&job.arena);
    return done_if(ok);
}
