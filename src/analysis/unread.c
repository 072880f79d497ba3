#include "analysis/unread.h"

#include "checkpoint/folder.h"

static bool add_files(struct unread *unread, const struct checkpoint *checkpoint, const struct folder *folder,
                      struct error *err)
{
    for (size_t i = 0; i < folder->candidates.count; i++) {
        const struct candidate *file = &folder->candidates.items[i];
        const char *path = arena_printf(&unread->arena, err, "%s/%s", folder->path, file->name);
        if (!path)
            return false;
        if (!file->is_index && !sources_find(&checkpoint->sources, path) &&
            !ARRAY_PUSH(&unread->paths, err, path + strlen(checkpoint->folder) + 1))
            return false;
    }
    return true;
}

static bool add_subfolder(struct unread *unread, const struct checkpoint *checkpoint, const char *name,
                          struct error *err)
{
    const char *path = arena_printf(&unread->arena, err, "%s/%s", checkpoint->folder, name);
    const char *whole = arena_printf(&unread->arena, err, "%s/", name);
    if (!path || !whole)
        return false;
    struct folder folder;
    const bool ok = folder_list(&folder, &unread->arena, path, NULL, err)
                        ? add_files(unread, checkpoint, &folder, err)
                        : err->kind != ERR_NOMEM && ARRAY_PUSH(&unread->paths, err, whole);
    folder_free(&folder);
    return ok;
}

bool unread_find(const struct checkpoint *checkpoint, struct unread *out, struct error *err)
{
    *out = (struct unread){0};
    if (!is_folder(checkpoint->path))
        return true;
    struct folder top;
    bool ok = folder_list(&top, &out->arena, checkpoint->folder, NULL, err) &&
              add_files(out, checkpoint, &top, err);
    for (size_t i = 0; ok && i < top.subfolders.count; i++)
        ok = add_subfolder(out, checkpoint, top.subfolders.items[i], err);
    folder_free(&top);
    return ok;
}

void unread_free(struct unread *unread)
{
    free((void *)unread->paths.items);
    arena_free(&unread->arena);
}
