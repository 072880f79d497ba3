#include "source/access.h"

#include <errno.h>
#include <limits.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

enum { ALL_READ = S_IRUSR | S_IRGRP | S_IROTH, NON_OWNERS_READ = S_IRGRP | S_IROTH };

/* Under an ACL, the group's bits are only a cap on its entries. A mode cannot shut out one named user or
 * group, so such an entry leaves the owner alone. */
static mode_t readable_bits(const struct source *source)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[XATTR_SIZE_MAX / sizeof(struct posix_acl_xattr_entry)];
    } acl;
    const ssize_t size = getxattr(source->path, "system.posix_acl_access", &acl, sizeof acl);
    if (size < 0 && errno != ENODATA && errno != ENOTSUP)
        return source->opened.st_mode & S_IRUSR;
    const size_t count = size > 0 ? (size - sizeof acl.header) / sizeof *acl.entries : 0;
    mode_t bits = source->opened.st_mode & ALL_READ;
    for (size_t i = 0; i < count; i++) {
        const unsigned denied = acl.entries[i].e_perm & ACL_READ ? 0 : acl.entries[i].e_tag;
        if (denied & ACL_GROUP_OBJ)
            bits &= ~S_IRGRP;
        if (denied & (ACL_USER | ACL_GROUP | ACL_MASK))
            bits &= ~NON_OWNERS_READ;
    }
    return bits;
}

/* What a source grants, told in terms of another owner and group, who may or may not be in its group. */
static mode_t granted_to(const struct access *to, const struct source *source)
{
    const mode_t bits = readable_bits(source);
    const mode_t same_classes = (source->opened.st_uid == to->owner ? S_IRUSR : 0) |
                                (source->opened.st_gid == to->group ? NON_OWNERS_READ : 0);
    const mode_t to_anyone = (bits & NON_OWNERS_READ) == NON_OWNERS_READ ? ALL_READ : 0;
    return (bits & same_classes) | (to_anyone & ~same_classes);
}

struct access sources_access(const struct sources *sources)
{
    struct access access = {.readable = ALL_READ};
    int fewest_classes = INT_MAX;
    for (size_t i = 0; i < sources->list.count; i++) {
        const struct source *source = sources->list.items[i];
        const int classes = __builtin_popcount(readable_bits(source));
        if (classes < fewest_classes && !source->is_setting) {
            fewest_classes = classes;
            access.owner = source->opened.st_uid;
            access.group = source->opened.st_gid;
        }
    }
    for (size_t i = 0; i < sources->list.count; i++)
        if (!sources->list.items[i]->is_setting)
            access.readable &= granted_to(&access, sources->list.items[i]);
    return access;
}
