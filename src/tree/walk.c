/* Finds nodes by number, by name and by position. */
#include "base/text.h"
#include "tree/tree.h"

static bool no_such_node(struct error *err)
{
    return fail(err, ERR_ABSENT, "no such file in the checkpoint's tree; 'ckptfs ls' lists its tensors");
}

static bool tensor_node(const struct tree *tree, node_number folder_number, size_t place, struct node *out,
                        struct error *err)
{
    const struct stored_node *folder = &tree->nodes.items[folder_number];
    *out = (struct node){folder->first_file + place, folder_number,
                         .entry = &folder->catalog->entries.items[place], .view = folder->view};
    return view_open(folder->view, out->entry, &out->file, err);
}

bool tree_node(const struct tree *tree, uint64_t number, struct node *out, struct error *err)
{
    if (number >= ROOT_NODE && number < tree->nodes.count) {
        const struct stored_node *stored = &tree->nodes.items[number];
        *out = (struct node){number, stored->parent, .is_folder = !stored->document};
        return out->is_folder || stored->document->open(stored->document->subject, &out->file, err);
    }
    for (size_t i = 0; i < tree->view_folders.count; i++) {
        const struct stored_node *folder = &tree->nodes.items[tree->view_folders.items[i]];
        if (number - folder->first_file < folder->catalog->entries.count)
            return tensor_node(tree, tree->view_folders.items[i], number - folder->first_file, out, err);
    }
    return no_such_node(err);
}

node_number tree_stored_child(const struct tree *tree, node_number parent, const char *name, size_t length)
{
    node_number child = tree->nodes.items[parent].first_child;
    while (child && (strncmp(tree->nodes.items[child].name, name, length) != 0 ||
                     tree->nodes.items[child].name[length]))
        child = tree->nodes.items[child].next_sibling;
    return child;
}

static bool lookup_tensor(const struct tree *tree, node_number folder_number, const char *name, size_t length,
                          struct node *out, struct error *err)
{
    const struct stored_node *folder = &tree->nodes.items[folder_number];
    const size_t extension = strlen(folder->view->extension);
    if (length <= extension || memcmp(name + length - extension, folder->view->extension, extension) != 0)
        return no_such_node(err);
    const struct entry *entry =
        catalog_find_path(folder->catalog, name, length - extension, folder->view->shows);
    /* One that the view does not show is worth finding, for the reason that it gives. */
    if (!entry)
        entry = catalog_find_path(folder->catalog, name, length - extension, IN_STORED | IN_VIEWS);
    return entry ? tensor_node(tree, folder_number, entry - folder->catalog->entries.items, out, err)
                 : no_such_node(err);
}

bool tree_lookup(const struct tree *tree, const struct node *folder, const char *name, size_t length,
                 struct node *out, struct error *err)
{
    /* NFS asks for "." of files too. */
    if (length <= 2 && memcmp(name, "..", length) == 0)
        return tree_node(tree, length == 2 ? folder->parent : folder->number, out, err);
    if (!folder->is_folder)
        return no_such_node(err);
    if (tree->nodes.items[folder->number].view)
        return lookup_tensor(tree, folder->number, name, length, out, err);
    return tree_node(tree, tree_stored_child(tree, folder->number, name, length), out, err);
}

static void explain_choices(const struct tree *tree, const struct stored_node *folder, struct error *err)
{
    struct name_list names = {0};
    for (node_number child = folder->first_child; child; child = tree->nodes.items[child].next_sibling)
        name_list_add(&names, tree->nodes.items[child].name, strlen(tree->nodes.items[child].name));
    set_error(err, ERR_ABSENT, "no such file; %s/ holds: %s", folder->name, names.text);
}

/* `name` is all that follows the last node found, since a tensor's name may hold slashes. */
static void explain_name(const struct tree *tree, const struct node *found, const char *name,
                         struct error *err)
{
    const struct stored_node *folder = found->is_folder ? &tree->nodes.items[found->number] : NULL;
    if (!folder)
        return;
    if (!folder->view && found->number != ROOT_NODE) {
        explain_choices(tree, folder, err);
        return;
    }
    const struct catalog *catalog = folder->view ? folder->catalog : &tree->checkpoint->catalog;
    const char *extension = folder->view ? folder->view->extension : "";
    const size_t length = strlen(name) - (ends_with(name, extension) ? strlen(extension) : 0);
    const unsigned shows = folder->view ? folder->view->shows : IN_STORED | IN_VIEWS;
    const struct entry *entry = catalog_find(catalog, name, length, shows);
    entry = entry ? entry : catalog_find_path(catalog, name, length, shows);
    if (entry && !folder->view)
        set_error(err, ERR_ABSENT, "a tensor is in a folder, as in %s/%s",
                  entry->flags & IN_STORED ? "tensors" : "f32", entry->path);
    else if (entry && (strlen(entry->path) != length || memcmp(entry->path, name, length) != 0 ||
                       !ends_with(name, extension)))
        set_error(err, ERR_ABSENT, "that tensor's file is named %s%s", entry->path, extension);
    for (size_t i = 0; !entry && i < catalog->skipped.count; i++) {
        const struct skipped *skipped = &catalog->skipped.items[i];
        if (strlen(skipped->name) == length && memcmp(skipped->name, name, length) == 0)
            set_error(err, ERR_ABSENT, "it is skipped: %s", skipped->reason);
    }
}

static void explain_absence(const struct tree *tree, const char *path, struct error *err)
{
    for (size_t i = 0; i < tree->documents.absent.count; i++) {
        const struct absence *absence = &tree->documents.absent.items[i];
        if (starts_with(path, absence->path) && strchr("/", path[strlen(absence->path)]))
            set_error(err, ERR_ABSENT, "%s", absence->reason);
    }
}

bool tree_resolve(const struct tree *tree, const char *path, struct node *out, struct error *err)
{
    bool ok = tree_node(tree, ROOT_NODE, out, err);
    for (const char *rest = path; ok && *rest;) {
        const struct node folder = *out;
        const size_t length = strcspn(rest, "/");
        ok = tree_lookup(tree, &folder, rest, length, out, err);
        if (!ok && err->kind == ERR_ABSENT)
            explain_name(tree, &folder, rest, err);
        rest += length + (rest[length] == '/');
    }
    if (!ok && err->kind == ERR_ABSENT)
        explain_absence(tree, path + strspn(path, "./"), err);
    return ok || fail_within(err, "%s", path);
}

static bool list_tensors(const struct tree *tree, node_number folder, uint64_t place, struct listed *out,
                         struct error *err)
{
    for (; place < tree->nodes.items[folder].catalog->entries.count; place++) {
        if (tensor_node(tree, folder, place, &out->node, err)) {
            stpcpy(stpcpy(out->name, out->node.entry->path), out->node.view->extension);
            out->next = place + 1;
            return true;
        }
        if (err->kind != ERR_ABSENT)
            return false;
    }
    return no_such_node(err);
}

bool tree_list(const struct tree *tree, const struct node *folder, uint64_t position, struct listed *out,
               struct error *err)
{
    if (tree->nodes.items[folder->number].view)
        return list_tensors(tree, folder->number, position, out, err);
    /* Siblings rise in number, so a number serves as a position. */
    node_number child = tree->nodes.items[folder->number].first_child;
    while (child && child < position)
        child = tree->nodes.items[child].next_sibling;
    if (!tree_node(tree, child, &out->node, err))
        return false;
    snprintf(out->name, sizeof out->name, "%s", tree->nodes.items[child].name);
    out->next = child + 1;
    return true;
}
