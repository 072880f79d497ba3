#include "fuse/session.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"

/* Standard error, while it is diverted to a file in memory. */
struct capture {
    int file, saved;
};

static struct capture capture_stderr(void)
{
    const struct capture capture = {memfd_create("stderr", MFD_CLOEXEC),
                                    fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)};
    dup2(capture.file, STDERR_FILENO);
    return capture;
}

/* Leaves the first line that was printed in `err`. */
static void end_capture(struct capture capture, struct error *err)
{
    char text[512] = {0};
    dup2(capture.saved, STDERR_FILENO);
    const bool printed = pread(capture.file, text, sizeof text - 1, 0) > 0;
    set_error(err, ERR_IO, "%.*s",
              (int)strcspn(printed ? text : strcpy(text, "libfuse gave no reason"), "\n"), text);
    close(capture.saved);
    close(capture.file);
}

static bool has_option(const struct mount_options *options, const char *name)
{
    for (size_t i = 0; i < options->libfuse.count; i++)
        if (strcmp(options->libfuse.items[i], name) == 0)
            return true;
    return false;
}

/* Words of an fstab line that libfuse refuses: those for mount(8) and systemd, and those about access times,
 * which never move here. */
static bool is_for_others(const char *option)
{
    static const char *const patterns[] = {
        "defaults", "auto",      "noauto",       "nofail",    "_netdev",   "user",
        "users",    "nouser",    "owner",        "group",     "[xX]-*",    "comment=*",
        "atime",    "*relatime", "*strictatime", "*diratime", "*lazytime",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], option, 0) == 0)
            return true;
    return false;
}

/* The user's options come after our defaults, which they override, and before those that they may not. */
static bool join_options(const struct mount_options *options, const char *source, char **list)
{
    char fsname[PATH_MAX + 8];
    snprintf(fsname, sizeof fsname, "fsname=%s", source);
    bool ok = fuse_opt_add_opt(list, "subtype=ckptfs") == 0 && fuse_opt_add_opt_escaped(list, fsname) == 0;
    for (size_t i = 0; ok && i < options->libfuse.count; i++)
        ok = is_for_others(options->libfuse.items[i]) ||
             fuse_opt_add_opt_escaped(list, options->libfuse.items[i]) == 0;
    const bool shared = has_option(options, "allow_other") || has_option(options, "allow_root");
    return ok && fuse_opt_add_opt(list, "ro,nosuid,nodev") == 0 &&
           (!shared || fuse_opt_add_opt(list, "default_permissions") == 0);
}

static struct fuse_session *session_new(struct filesystem *fs, const char *source,
                                        const struct mount_options *options, struct error *err)
{
    char *list = NULL;
    struct fuse_session *session = NULL;
    const struct capture capture = capture_stderr();
    if (join_options(options, source, &list)) {
        char *argv[] = {"ckptfs", "-o", list};
        struct fuse_args args = FUSE_ARGS_INIT(COUNT_OF(argv), argv);
        session = fuse_session_new(&args, &filesystem_operations, sizeof filesystem_operations, fs);
        fuse_opt_free_args(&args);
    }
    end_capture(capture, err);
    free(list);
    if (!session)
        prefix_error(err, "see 'ckptfs --help' for the options");
    return session;
}

bool check_libfuse_options(const struct mount_options *options, struct error *err)
{
    if (options->libfuse.count == 0)
        return true;
    struct fuse_session *session = session_new(NULL, "ckptfs", options, err);
    if (session)
        fuse_session_destroy(session);
    return session;
}

struct fuse_session *session_mount(struct filesystem *fs, const char *mount_point,
                                   const struct mount_options *options, struct error *err)
{
    char source[PATH_MAX];
    const char *path = fs->tree->checkpoint->path;
    struct fuse_session *session = session_new(fs, realpath(path, source) ? source : path, options, err);
    if (!session)
        return NULL;
    const struct capture capture = capture_stderr();
    const bool mounted = fuse_session_mount(session, mount_point) == 0;
    end_capture(capture, err);
    if (mounted)
        return session;
    fuse_session_destroy(session);
    prefix_error(
        err,
        "%s: cannot mount (it takes fusermount3, from the package fuse3, and a folder that you may write)",
        mount_point);
    return NULL;
}
