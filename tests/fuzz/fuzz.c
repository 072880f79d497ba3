/* The body of every fuzz target: saves the input, opens the checkpoint, builds the tree and reads from its
 * views. scripts/fuzz says through the environment which file the input is, and so which parser is the
 * target. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "convert/kernels.h"
#include "testing.h"
#include "tree/tree.h"

/* An input reads a share of the views, so that most of the time goes to the parser; many inputs read them
 * all. */
enum { READ_BYTES = 700, FILES_PER_VIEW = 3, ONE_VIEW_IN = 8, MAX_SUMMARISED_ELEMS = 1 << 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "fuzz: %s\n", otherwise);
        abort();
    }
}

/* A part of a range must equal that part of the range. */
static void read_file(const struct file *file, uint64_t *seed)
{
    if (file->size == 0)
        return;
    const size_t length = min_u64(file->size, READ_BYTES), skip = next_random(seed) % length;
    const uint64_t last = file->size - length,
                   offset = min_u64(last, next_random(seed) % (last + 1) * (*seed % 3));
    uint8_t *whole = malloc(length), *part = malloc(length - skip);
    struct error err;
    if (file->read(file, offset, length, whole, &err) &&
        file->read(file, offset + skip, length - skip, part, &err))
        require(memcmp(whole + skip, part, length - skip) == 0, "two reads of one range differ");
    free(whole);
    free(part);
}

/* Statistics and pictures rightly take as long as their tensor is large. */
static bool is_quick(const struct node *node)
{
    return !node->entry || !*node->view->extension || node->entry->tensor->elems <= MAX_SUMMARISED_ELEMS;
}

static void visit(const struct tree *tree, const struct node *folder, uint64_t *seed)
{
    const struct catalog *catalog = tree->nodes.items[folder->number].catalog;
    if (catalog && next_random(seed) % ONE_VIEW_IN)
        return;
    struct listed item = {.next = catalog ? next_random(seed) % (catalog->entries.count + 1) : 0};
    struct error err;
    for (int files = 0;
         (!catalog || files < FILES_PER_VIEW) && tree_list(tree, folder, item.next, &item, &err); files++) {
        struct node found;
        require(tree_lookup(tree, folder, item.name, strlen(item.name), &found, &err) &&
                    found.number == item.node.number,
                "a listed name does not lead to its node");
        if (found.is_folder)
            visit(tree, &found, seed);
        else if (is_quick(&found) && (catalog || next_random(seed) % 4 == 0))
            read_file(&found.file, seed);
    }
}

static void save(const char *path, const uint8_t *data, size_t size)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    require(fd >= 0 && write(fd, data, size) == (ssize_t)size && close(fd) == 0, "cannot save the input");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *input = getenv("FUZZ_INPUT"), *path = getenv("FUZZ_CHECKPOINT"),
               *recipe = getenv("FUZZ_RECIPE"), *second = getenv("FUZZ_SECOND");
    require(input && path, "run this through scripts/fuzz");
    const size_t first_size = second ? strnlen((const char *)data, size) : size;
    save(input, data, first_size);
    if (second)
        save(second, data + min_u64(first_size + 1, size), size - min_u64(first_size + 1, size));
    if (!kernels.transpose)
        kernels_select(SIMD_LEVELS - 1);

    uint64_t seed = XXH3_64bits(data, size);
    struct error err;
    struct node root;
    struct checkpoint *checkpoint = checkpoint_open(path, &(struct checkpoint_options){0}, &err);
    struct tree *tree =
        checkpoint ? tree_open(checkpoint, &(struct tree_options){&recipe, recipe != NULL}, &err) : NULL;
    if (tree && tree_node(tree, ROOT_NODE, &root, &err))
        visit(tree, &root, &seed);
    tree_close(tree);
    checkpoint_close(checkpoint);
    return 0;
}
