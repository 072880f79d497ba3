/* The commands that print files of the tree. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/copy.h"
#include "views/stream.h"

static bool find_file(const struct tree *tree, const char *path, struct node *out, struct error *err)
{
    return tree_resolve(tree, path, out, err) &&
           (!out->is_folder ||
            fail(err, ERR_USAGE, "%s: it is a folder; 'ckptfs export' copies those", path));
}

static bool print_files(const struct tree *tree, const char *const *paths, size_t count, struct error *err)
{
    struct node node;
    for (size_t i = 0; i < count; i++)
        if (!find_file(tree, paths[i], &node, err))
            return false;
    checkpoint_warn(tree->checkpoint);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ,
          (int)MAX_READ_BYTES); /* if it is a pipe, this saves most of the wake-ups */
    for (size_t i = 0; i < count; i++)
        if (!find_file(tree, paths[i], &node, err) ||
            !copy_file(node.file, AHEAD_ALWAYS, STDOUT_FILENO, "standard output", &(struct progress){0}, err))
            return false;
    return true;
}

enum exit_status run_cat(const struct tree *tree, const struct arguments *arguments, struct error *err)
{
    return done_if(
        print_files(tree, (const char *const *)arguments->operands + 1, arguments->operand_count - 1, err));
}

enum exit_status run_ls(const struct tree *tree, const struct arguments *arguments, struct error *err)
{
    const char *path = arguments->flags & FLAG_JSON ? "index.json" : "index.txt";
    return done_if(print_files(tree, &path, 1, err));
}
