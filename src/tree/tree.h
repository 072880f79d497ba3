/* The files and folders of a checkpoint. Folders and documents are stored; a tensor's file is only a number:
 * its view's first number plus the tensor's place. FUSE, cat and export are all clients of this. */
#pragma once

#include <limits.h>

#include "checkpoint/checkpoint.h"
#include "views/documents.h"
#include "views/view.h"

/* Dense, below 2^32, and the same on every mount of the same checkpoint. */
typedef uint32_t node_number;
enum { ROOT_NODE = 1 };

struct tree_options {
    const char *const *recipes;
    size_t recipe_count;
};

struct stored_node {
    const char *name;
    node_number parent, first_child, last_child, next_sibling;
    const struct document *document;
    /* For a view's folder. */
    const struct view *view;
    const struct catalog *catalog;
    node_number first_file;
};

struct tree {
    struct checkpoint *checkpoint;
    struct documents documents;
    ARRAY_OF(struct stored_node) nodes; /* by number; the first is unused */
    ARRAY_OF(node_number) view_folders; /* in the order of their files' numbers */
    uint64_t recipes_digest;
    /* Differs for any other sources, options or version. */
    uint64_t identity;
};

struct node {
    node_number number, parent;
    bool is_folder;
    struct file file;
    const struct entry *entry; /* for a tensor's file */
    const struct view *view;
};

struct listed {
    struct node node;
    char name[NAME_MAX + 1];
    uint64_t next; /* the position of the one after it */
};

/* The tree does not own the checkpoint, and is closed before it. */
struct tree *tree_open(struct checkpoint *checkpoint, const struct tree_options *options, struct error *err);
void tree_close(struct tree *tree);

/* Zero if the stored node has no child of that name. */
node_number tree_stored_child(const struct tree *tree, node_number parent, const char *name, size_t length);

/* These fail with ERR_ABSENT where there is no such node. */
bool tree_node(const struct tree *tree, uint64_t number, struct node *out, struct error *err);
bool tree_lookup(const struct tree *tree, const struct node *folder, const char *name, size_t length,
                 struct node *out, struct error *err);
/* A path from the root. The error names it, and says why it is absent. */
bool tree_resolve(const struct tree *tree, const char *path, struct node *out, struct error *err);

/* The first child at or after a position; zero is the start, and positions hold across mounts. ERR_ABSENT at
 * the end. */
bool tree_list(const struct tree *tree, const struct node *folder, uint64_t position, struct listed *out,
               struct error *err);
