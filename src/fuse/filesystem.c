/* Node ids, attributes and listings. Nothing in the tree changes, so the kernel may keep every answer. */
#include "fuse/filesystem.h"

#include <errno.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "fuse/direct_mmap.h"
#include "source/access.h"
#include "views/stream.h"

static const double FOREVER_SECONDS = 1e9;

enum { DOT_ENTRIES = 2, SECTOR_BYTES = 512, MAX_EAGER_TENSORS = 8192 };

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

void filesystem_init(struct filesystem *fs, const struct tree *tree, const struct mount_options *options)
{
    const struct sources *sources = &tree->checkpoint->sources;
    const struct access access = sources_access(sources);
    const mode_t readable = access.readable;
    struct timespec newest = sources->list.items[0]->opened.st_mtim;
    for (size_t i = 0; i < sources->list.count; i++) {
        const struct stat *source = &sources->list.items[i]->opened;
        newest = is_later(source->st_mtim, newest) ? source->st_mtim : newest;
    }
    *fs = (struct filesystem){tree, options->cache, .can_map_direct = false};
    for (size_t i = 0; i < options->libfuse.count; i++)
        if (starts_with(options->libfuse.items[i], "max_read="))
            fs->max_read = strtoul(options->libfuse.items[i] + strlen("max_read="), NULL, 10);
    /* Clients keep what they learnt of a handle's permissions, since its times do not move. */
    const int64_t permissions[] = {options->uid, options->gid, options->umask};
    fs->identity = XXH3_64bits_withSeed(permissions, sizeof permissions, tree->identity);
    fs->common = (struct stat){
        .st_uid = options->uid == FROM_SOURCES ? access.owner : options->uid,
        .st_gid = options->gid == FROM_SOURCES ? access.group : options->gid,
        .st_mode = options->umask == FROM_SOURCES ? readable | readable >> 2 : 0555 & ~options->umask,
        .st_nlink = 1,                /* for a folder, this tells find not to count on it */
        .st_blksize = MAX_READ_BYTES, /* cat and cp size their reads by it */
        .st_atim = newest,
        .st_mtim = newest,
        .st_ctim = newest,
    };
}

/* An NFS handle holds the id and 32 bits of generation. The identity fills both, so another checkpoint's
 * handles are stale. */
static fuse_ino_t id_of(const struct filesystem *fs, node_number number)
{
    return number == ROOT_NODE ? FUSE_ROOT_ID : (fs->identity & ~(uint64_t)UINT32_MAX) | number;
}

static struct fuse_entry_param entry_of(const struct filesystem *fs, const struct node *node)
{
    struct fuse_entry_param entry = {
        .ino = id_of(fs, node->number),
        .generation = node->number == ROOT_NODE ? 0 : (uint32_t)fs->identity,
        .attr = fs->common,
        .attr_timeout = FOREVER_SECONDS,
        .entry_timeout = FOREVER_SECONDS,
    };
    entry.attr.st_ino = node->number;
    entry.attr.st_mode =
        node->is_folder ? S_IFDIR | fs->common.st_mode : S_IFREG | (fs->common.st_mode & 0444);
    entry.attr.st_size = (off_t)node->file.size;
    /* Archivers take a file with fewer blocks than bytes for a hole. */
    entry.attr.st_blocks = (blkcnt_t)div_up(node->file.size, SECTOR_BYTES);
    return entry;
}

void reply_failure(fuse_req_t request, const struct error *err)
{
    if (err->kind != ERR_ABSENT)
        log_error("%s", err->text);
    fuse_reply_err(request, err->kind == ERR_ABSENT ? ENOENT : err->kind == ERR_NOMEM ? ENOMEM : EIO);
}

bool node_of_request(fuse_req_t request, fuse_ino_t id, struct node *out)
{
    const struct filesystem *fs = fuse_req_userdata(request);
    struct error err;
    if (tree_node(fs->tree, id == id_of(fs, id) ? (node_number)id : 0, out, &err))
        return true;
    reply_failure(request, &err);
    return false;
}

static void on_init(void *userdata, struct fuse_conn_info *connection)
{
    struct filesystem *fs = userdata;
    connection->max_read = fs->max_read;
    connection->want |= connection->capable & FUSE_CAP_EXPORT_SUPPORT;
    /* Splicing is slower than a plain reply, and attributes never change under the page cache. */
    connection->want &= ~(FUSE_CAP_SPLICE_READ | FUSE_CAP_AUTO_INVAL_DATA);
    connection->max_write = MAX_READ_BYTES; /* which also bounds reads */
    /* Attributes with every listing save a lookup for each file that is opened. With more tensors, a mere
     * find would fill the kernel with millions of inodes. */
    if (fs->tree->checkpoint->catalog.entries.count <= MAX_EAGER_TENSORS)
        connection->want &= ~FUSE_CAP_READDIRPLUS_AUTO;
    fs->can_map_direct = allow_direct_mmap(connection);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    const struct filesystem *fs = fuse_req_userdata(request);
    struct node folder, node;
    struct error err;
    if (!node_of_request(request, parent, &folder))
        return;
    if (tree_lookup(fs->tree, &folder, name, strlen(name), &node, &err)) {
        const struct fuse_entry_param entry = entry_of(fs, &node);
        fuse_reply_entry(request, &entry);
    } else if (err.kind == ERR_ABSENT) {
        fuse_reply_entry(request, &(struct fuse_entry_param){.entry_timeout = FOREVER_SECONDS});
    } else {
        reply_failure(request, &err);
    }
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)info;
    struct node node;
    if (node_of_request(request, id, &node)) {
        const struct fuse_entry_param entry = entry_of(fuse_req_userdata(request), &node);
        fuse_reply_attr(request, &entry.attr, FOREVER_SECONDS);
    }
}

/* Offsets 0 and 1 are "." and ".."; the tree's positions follow. */
static bool list_at(const struct tree *tree, const struct node *folder, uint64_t offset, struct listed *out,
                    struct error *err)
{
    if (offset >= DOT_ENTRIES) {
        const bool ok = tree_list(tree, folder, offset - DOT_ENTRIES, out, err);
        out->next += DOT_ENTRIES;
        return ok;
    }
    stpcpy(out->name, offset ? ".." : ".");
    out->next = offset + 1;
    return tree_lookup(tree, folder, out->name, offset + 1, &out->node, err);
}

static void reply_listing(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, bool plus)
{
    const struct filesystem *fs = fuse_req_userdata(request);
    struct node folder;
    if (!node_of_request(request, id, &folder))
        return;
    char buffer[128 * KIB];
    size = min_u64(size, sizeof buffer);
    size_t used = 0;
    struct error err = {.kind = ERR_ABSENT};
    for (struct listed item = {.next = offset};
         folder.is_folder && list_at(fs->tree, &folder, item.next, &item, &err);) {
        const struct fuse_entry_param entry = entry_of(fs, &item.node);
        const size_t needed = plus ? fuse_add_direntry_plus(request, buffer + used, size - used, item.name,
                                                            &entry, (off_t)item.next)
                                   : fuse_add_direntry(request, buffer + used, size - used, item.name,
                                                       &entry.attr, (off_t)item.next);
        if (needed > size - used)
            break;
        used += needed;
    }
    if (used || err.kind == ERR_ABSENT)
        fuse_reply_buf(request, buffer, used);
    else
        reply_failure(request, &err);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)info;
    reply_listing(request, id, size, offset, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    (void)info;
    reply_listing(request, id, size, offset, true);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    info->cache_readdir = info->keep_cache = true;
    fuse_reply_open(request, info);
}

const struct fuse_lowlevel_ops filesystem_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .getattr = on_getattr,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .open = on_open,
    .read = on_read,
    .release = on_release,
    .getxattr = on_getxattr,
    .listxattr = on_listxattr,
};
