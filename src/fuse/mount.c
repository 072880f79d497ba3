#include "fuse/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "base/pool.h"
#include "base/text.h"
#include "fuse/daemon.h"
#include "fuse/direct_mmap.h"
#include "fuse/loop.h"
#include "fuse/reading.h"
#include "fuse/session.h"

/* Threads that no read can take, so that ls answers while every core encodes. */
enum { LISTING_THREADS = 2 };

struct readiness {
    const struct checkpoint *checkpoint;
    int fd; /* -1 in the foreground */
};

static bool resolve_mount_point(const char *given, const char *source_folder, char path[static PATH_MAX],
                                struct error *err)
{
    struct stat status;
    if (!realpath(given, path) || stat(path, &status) != 0) {
        const char *remedy = errno == ENOENT     ? "create it with mkdir"
                             : errno == ENOTCONN ? "clear the dead mount with 'fusermount3 -u'"
                                                 : "name a folder that you can use";
        return fail(err, ERR_USAGE, "mount point %s: %s; %s", given, strerror(errno), remedy);
    }
    if (!S_ISDIR(status.st_mode))
        return fail(err, ERR_USAGE, "mount point %s: not a directory; name an empty folder", given);
    char source[PATH_MAX];
    if (realpath(source_folder, source) && starts_with(source, path) &&
        (strchr("/", source[strlen(path)]) || !path[1]))
        return fail(err, ERR_USAGE, "mount point %s: it would hide the checkpoint; name an empty folder",
                    given);
    return true;
}

static bool require_fuse_device(struct error *err)
{
    if (access("/dev/fuse", F_OK) == 0)
        return true;
    return fail(err, ERR_IO,
                "/dev/fuse is missing; run 'modprobe fuse', give a container '--device /dev/fuse', or use "
                "'ckptfs cat' and 'ckptfs export', which need no mount");
}

static void on_ready(void *context)
{
    const struct readiness *readiness = context;
    checkpoint_warn(readiness->checkpoint);
    if (readiness->fd >= 0)
        daemon_ready(readiness->fd);
}

static bool serve(struct filesystem *fs, const char *mount_point, const struct mount_options *options,
                  struct readiness *readiness, struct error *err)
{
    const size_t read_turns = reading_start(options->threads, err);
    struct fuse_session *session =
        read_turns && pool_start(options->threads, err) ? session_mount(fs, mount_point, options, err) : NULL;
    bool ok = session;
    if (session) {
        prepare_direct_mmap(session);
        ok = serve_requests(session, read_turns + LISTING_THREADS, on_ready, readiness, err);
        fuse_session_unmount(session);
        fuse_session_destroy(session);
    }
    reading_stop();
    return ok;
}

bool mount_and_serve(const struct tree *tree, const char *mount_point, const struct mount_options *options,
                     struct error *err)
{
    char path[PATH_MAX];
    struct readiness readiness = {tree->checkpoint, -1};
    if (!resolve_mount_point(mount_point, tree->checkpoint->folder, path, err) || !require_fuse_device(err))
        return false;
    malloc_trim(0);          /* parsing the headers took several times what is kept */
    mallopt(M_ARENA_MAX, 1); /* else each thread's heap keeps the room of the tiles that it once held */
    if (!options->foreground && !daemon_fork(&readiness.fd, err))
        return false;
    hold_stop_signals();
    struct filesystem fs;
    filesystem_init(&fs, tree, options);
    return serve(&fs, path, options, &readiness, err);
}
