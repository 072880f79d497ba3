/* Lays out the tree of a checkpoint. */
#include <xxhash.h>

#include "base/text.h"
#include "tree/tree.h"
#include "views/index.h"
#include "views/models/gguf_files.h"
#include "views/models/safetensors_model.h"
#include "views/recipes/recipes.h"

/* The child of that name, added if need be; zero on failure. */
static node_number child_named(struct tree *tree, node_number parent, const char *name, size_t length,
                               struct error *err)
{
    node_number number = tree_stored_child(tree, parent, name, length);
    if (number)
        return number;
    const struct stored_node node = {.name = arena_copy(tree->documents.arena, name, length, err),
                                     .parent = parent};
    if (!node.name || !ARRAY_PUSH(&tree->nodes, err, node))
        return 0;
    struct stored_node *folder = &tree->nodes.items[parent];
    number = tree->nodes.count - 1;
    *(folder->last_child ? &tree->nodes.items[folder->last_child].next_sibling : &folder->first_child) =
        number;
    folder->last_child = number;
    return number;
}

static node_number add_path(struct tree *tree, node_number from, const char *path, struct error *err)
{
    while (from && *path) {
        const size_t length = strcspn(path, "/");
        from = child_named(tree, from, path, length, err);
        path += length + (path[length] == '/');
    }
    return from;
}

static bool add_views(struct tree *tree, const char *prefix, const struct catalog *catalog, struct error *err)
{
    for (const struct view *view = views; view < views + view_count; view++) {
        if (*prefix && *view->extension)
            continue;
        const node_number number = add_path(tree, add_path(tree, ROOT_NODE, prefix, err), view->folder, err);
        if (!number || !ARRAY_PUSH(&tree->view_folders, err, number))
            return false;
        tree->nodes.items[number].view = view;
        tree->nodes.items[number].catalog = catalog;
    }
    return true;
}

static bool add_tensor_set(struct tree *tree, const char *prefix, const struct catalog *catalog,
                           struct error *err)
{
    struct documents *documents = &tree->documents;
    return add_index_json(documents, arena_printf(documents->arena, err, "%sindex.json", prefix), catalog,
                          tree->checkpoint->format->name, err) &&
           add_index_text(documents, arena_printf(documents->arena, err, "%sindex.txt", prefix), catalog,
                          err) &&
           add_views(tree, prefix, catalog, err);
}

static void emit_metadata(const void *text, size_t item, struct sink *sink)
{
    (void)item;
    emit_text(sink, text);
    emit_text(sink, "\n");
}

static bool add_contents(struct tree *tree, const struct tree_options *options, struct error *err)
{
    struct checkpoint *checkpoint = tree->checkpoint;
    struct documents *documents = &tree->documents;
    return add_tensor_set(tree, "", &checkpoint->catalog, err) &&
           documents_add_segments(documents, "metadata.json", emit_metadata, checkpoint->metadata, 1, err) &&
           (checkpoint->fused.entries.count
                ? add_tensor_set(tree, "fused/", &checkpoint->fused, err)
                : documents_add_absence(documents, "fused", "no linear layers here share an input", err)) &&
           add_tensor_set(tree, "transposed/", &checkpoint->transposed, err) &&
           add_gguf_models(documents, checkpoint, err) &&
           add_safetensors_models(documents, checkpoint, err) &&
           add_recipes(documents, checkpoint, options->recipes, options->recipe_count, &tree->recipes_digest,
                       err);
}

static bool place_documents(struct tree *tree, struct error *err)
{
    for (size_t i = 0; i < tree->documents.present.count; i++) {
        const struct document *document = &tree->documents.present.items[i];
        const size_t known = tree->nodes.count;
        const node_number number = add_path(tree, ROOT_NODE, document->path, err);
        if (!number)
            return false;
        if (number < known)
            return fail(err, ERR_USAGE, "two files would have the path " QUOTED, document->path);
        tree->nodes.items[number].document = document;
    }
    return true;
}

static void number_tensor_files(struct tree *tree)
{
    node_number next = tree->nodes.count;
    for (size_t i = 0; i < tree->view_folders.count; i++) {
        struct stored_node *folder = &tree->nodes.items[tree->view_folders.items[i]];
        folder->first_file = next;
        next += folder->catalog->entries.count;
    }
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text) + 1, seed);
}

/* What the options select is hashed rather than their spelling, so a copy in another place has the same
 * identity. */
static uint64_t identify(const struct tree *tree)
{
    const struct checkpoint *checkpoint = tree->checkpoint;
    uint64_t hash =
        sources_fingerprint(&checkpoint->sources, hash_text(CKPTFS_VERSION, tree->recipes_digest));
    hash = hash_text(checkpoint->options.key ? checkpoint->options.key : "", hash);
    hash = hash_text(checkpoint->metadata, hash);
    for (size_t i = ROOT_NODE; i < tree->nodes.count; i++)
        hash = hash_text(tree->nodes.items[i].name, hash);
    for (size_t i = 0; i < checkpoint->catalog.entries.count; i++) {
        const struct entry *entry = &checkpoint->catalog.entries.items[i];
        hash = XXH3_64bits_withSeed(entry->name, entry->name_length, hash + entry->tensor->dtype);
        hash = XXH3_64bits_withSeed(entry->tensor->dims, entry->tensor->rank * sizeof(uint64_t), hash);
    }
    return hash;
}

struct tree *tree_open(struct checkpoint *checkpoint, const struct tree_options *options, struct error *err)
{
    struct tree *tree = allocate(1, sizeof *tree, err);
    if (!tree)
        return NULL;
    tree->checkpoint = checkpoint;
    tree->documents.arena = &checkpoint->arena;
    const struct stored_node root = {.name = "", .parent = ROOT_NODE};
    if (!ARRAY_PUSH(&tree->nodes, err, (struct stored_node){0}) || !ARRAY_PUSH(&tree->nodes, err, root) ||
        !add_contents(tree, options, err) || !place_documents(tree, err)) {
        tree_close(tree);
        return NULL;
    }
    number_tensor_files(tree);
    tree->identity = identify(tree);
    return tree;
}

void tree_close(struct tree *tree)
{
    if (!tree)
        return;
    documents_free(&tree->documents);
    free(tree->nodes.items);
    free(tree->view_folders.items);
    free(tree);
}
