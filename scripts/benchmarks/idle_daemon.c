/* A FUSE daemon that does no work: what the transport alone allows, on libfuse's own loop.
 *   idle_daemon BYTES direct|cached MOUNTPOINT        every number names a file of that size */
#include <stdlib.h>
#include <string.h>

#include "fuse/libfuse.h"

enum { FIRST_FILE = 2, MAX_READ = 1 << 20, TIMEOUT_SECONDS = 3600 };

static long file_bytes;
static int direct;
static char bytes[MAX_READ];

static struct stat status_of(fuse_ino_t id)
{
    const mode_t mode = id == FUSE_ROOT_ID ? S_IFDIR | 0555 : S_IFREG | 0444;
    return (struct stat){
        .st_ino = id, .st_mode = mode, .st_nlink = 1, .st_size = file_bytes, .st_blksize = MAX_READ};
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)parent;
    const fuse_ino_t id = FIRST_FILE + strtol(name, NULL, 10);
    fuse_reply_entry(request,
                     &(struct fuse_entry_param){id, 0, status_of(id), TIMEOUT_SECONDS, TIMEOUT_SECONDS});
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)info;
    const struct stat status = status_of(id);
    fuse_reply_attr(request, &status, TIMEOUT_SECONDS);
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    info->direct_io = direct;
    fuse_reply_open(request, info);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info)
{
    (void)id, (void)info;
    const size_t left = offset < file_bytes ? file_bytes - offset : 0;
    fuse_reply_buf(request, bytes, size < left ? size : left);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {
        .lookup = on_lookup, .getattr = on_getattr, .open = on_open, .read = on_read};
    if (argc != 4)
        return 2;
    file_bytes = strtol(argv[1], NULL, 10);
    direct = strcmp(argv[2], "direct") == 0;
    memset(bytes, 1, sizeof bytes);
    struct fuse_args args = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session = fuse_session_new(&args, &operations, sizeof operations, NULL);
    if (!session || fuse_set_signal_handlers(session) != 0 || fuse_session_mount(session, argv[3]) != 0)
        return 2;
    fuse_session_loop_mt(session, &(struct fuse_loop_config){.max_idle_threads = 10});
    fuse_session_unmount(session);
    return 0;
}
