/* The state that the request handlers share. */
#pragma once

#include "fuse/libfuse.h"
#include "fuse/mount.h"

struct filesystem {
    const struct tree *tree;
    enum cache_mode cache;
    struct stat common; /* the owner, times and permissions of every file */
    uint64_t identity;  /* of the tree and the options that change its attributes */
    unsigned max_read;  /* libfuse's option, which it wants repeated at the start of the session */
    bool can_map_direct;
};

extern const struct fuse_lowlevel_ops filesystem_operations;

void filesystem_init(struct filesystem *fs, const struct tree *tree, const struct mount_options *options);

/* The node that the kernel means. If there is none, the request is answered and this is false. */
bool node_of_request(fuse_req_t request, fuse_ino_t id, struct node *out);

/* ENOENT for an absent node. Anything else is logged. */
void reply_failure(fuse_req_t request, const struct error *err);

/* reading.c */
void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info);
void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);

/* xattr.c */
void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size);
void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size);
