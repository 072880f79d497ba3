#include <errno.h>

#include "fuse/filesystem.h"

#define NAME_ATTRIBUTE "user.ckptfs.name"
#define DTYPE_ATTRIBUTE "user.ckptfs.dtype"
#define SHAPE_ATTRIBUTE "user.ckptfs.shape"

/* A `size` of zero asks how much room the value needs. */
static void reply_value(fuse_req_t request, const char *value, size_t length, size_t size)
{
    if (size == 0)
        fuse_reply_xattr(request, length);
    else if (length > size)
        fuse_reply_err(request, ERANGE);
    else
        fuse_reply_buf(request, value, length);
}

void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size)
{
    struct node node;
    if (!node_of_request(request, id, &node))
        return;
    if (node.entry && strcmp(name, NAME_ATTRIBUTE) == 0) {
        reply_value(request, node.entry->name, node.entry->name_length, size);
    } else if (node.entry && strcmp(name, DTYPE_ATTRIBUTE) == 0) {
        reply_value(request, dtypes[node.file.dtype].name, strlen(dtypes[node.file.dtype].name), size);
    } else if (node.entry && strcmp(name, SHAPE_ATTRIBUTE) == 0) {
        const struct shape_text shape = shape_to_text(node.entry->tensor->dims, node.entry->tensor->rank);
        reply_value(request, shape.text, strlen(shape.text), size);
    } else {
        fuse_reply_err(request, ENODATA);
    }
}

void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size)
{
    static const char names[] = NAME_ATTRIBUTE "\0" DTYPE_ATTRIBUTE "\0" SHAPE_ATTRIBUTE;
    struct node node;
    if (node_of_request(request, id, &node))
        reply_value(request, names, node.entry ? sizeof names : 0, size);
}
