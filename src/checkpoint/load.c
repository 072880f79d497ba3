#include "checkpoint/load.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/text.h"
#include "checkpoint/folder.h"
#include "checkpoint/shard_index.h"

struct loading {
    struct checkpoint *checkpoint;
    struct arena *arena;
    json_t *metadata;
    bool found_variant;
    struct error *err;
};

static bool begin_component(const struct loading *l, const char *folder, const char *prefix)
{
    const struct component component = {prefix, folder, .first_entry = l->checkpoint->catalog.entries.count};
    return ARRAY_PUSH(&l->checkpoint->components, l->err, component);
}

/* Reads a file into the newest component. */
static bool load_file(const struct loading *l, const char *path, bool named_as_index, json_t *metadata)
{
    struct checkpoint *checkpoint = l->checkpoint;
    struct component *component = &checkpoint->components.items[checkpoint->components.count - 1];
    struct source *source = sources_open(&checkpoint->sources, path, l->err);
    if (!source)
        return false;
    struct scan scan = {source, &checkpoint->sources, &checkpoint->catalog, metadata, component->prefix};
    const struct format *format =
        named_as_index || is_shard_index(source) ? scan_shard_index(&scan, l->err) : scan_file(&scan, l->err);
    component->entry_count = checkpoint->catalog.entries.count - component->first_entry;
    if (!component->file)
        component->file = source;
    if (!checkpoint->format)
        checkpoint->format = format;
    return format;
}

static bool load_weights(struct loading *l, struct folder *folder, const char *prefix, json_t *metadata)
{
    if (!folder_choose(folder, &l->checkpoint->sources, l->err) || !begin_component(l, folder->path, prefix))
        return false;
    l->found_variant |= folder->has_variant;
    for (size_t i = 0; i < folder->candidates.count; i++) {
        const struct candidate *file = &folder->candidates.items[i];
        if (!file->chosen)
            continue;
        const char *path = arena_printf(l->arena, l->err, "%s/%s", folder->path, file->name);
        if (!path || !load_file(l, path, file->is_index, metadata))
            return false;
        if (file->format && file->format->grouping == OPENS_OWN_PARTS)
            break;
    }
    return true;
}

static bool list_folder(const struct loading *l, const char *parent, const char *name, struct folder *out)
{
    *out = (struct folder){0};
    const char *path = name ? arena_printf(l->arena, l->err, "%s/%s", parent, name) : parent;
    return path && folder_list(out, l->arena, path, l->checkpoint->options.variant, l->err);
}

static bool load_prefixed(struct loading *l, struct folder *folder, const char *name)
{
    const char *prefix = arena_printf(l->arena, l->err, "%s/", name);
    json_t *metadata = json_object();
    return scan_note(&(struct scan){.metadata = l->metadata}, name, strlen(name), metadata, l->err) &&
           prefix && load_weights(l, folder, prefix, metadata);
}

static bool load_subfolder(struct loading *l, const struct folder *top, const char *name, bool prefixed)
{
    struct folder folder;
    const bool ok = list_folder(l, top->path, name, &folder) &&
                    (!folder.has_weights || (prefixed ? load_prefixed(l, &folder, name)
                                                      : load_weights(l, &folder, "", l->metadata)));
    folder_free(&folder);
    return ok;
}

static bool is_training_step(const char *name)
{
    return fnmatch("?(tmp-)@(checkpoint|ckpt|step|global_step|epoch|iter)?([-_=])[0-9]*", name,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool load_components(struct loading *l, const struct folder *top)
{
    struct name_list steps = {0};
    const char *onnx = NULL;
    for (size_t i = 0; i < top->subfolders.count; i++) {
        const char *name = top->subfolders.items[i];
        if (is_training_step(name))
            name_list_add(&steps, name, strlen(name));
        else if (strcasecmp(name, "onnx") == 0)
            onnx = name;
        else if (!load_subfolder(l, top, name, true))
            return false;
    }
    /* Exports for ONNX Runtime keep the one model there. Beside components, it is a copy of them. */
    if (onnx && !l->checkpoint->components.count && !load_subfolder(l, top, onnx, false))
        return false;
    if (!l->checkpoint->components.count && steps.count && !top->has_weights)
        return fail(l->err, ERR_USAGE, "%s: it holds only training steps; name one of: %s", top->path,
                    steps.text);
    return true;
}

static bool load_model_folder(struct loading *l, struct folder *top)
{
    /* A pipeline's repository often holds single-file copies of itself at the top too. */
    if ((top->has_model_index || !top->has_weights) && !load_components(l, top))
        return false;
    if (l->checkpoint->components.count)
        return true;
    return top->has_weights
               ? load_weights(l, top, "", l->metadata)
               : fail(l->err, ERR_USAGE, "%s: no checkpoint is in this folder; name a model's folder or file",
                      top->path);
}

/* Empty if refs/main is not there or not a commit's hash. */
static void read_main_ref(const char *root, char revision[static 65])
{
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s/refs/main", root);
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file || fscanf(file, "%64[0-9a-zA-Z]", revision) != 1)
        *revision = '\0';
    if (file)
        fclose(file);
}

static const char *choose_snapshot(const struct loading *l, const char *root, const char *snapshots)
{
    char revision[65];
    read_main_ref(root, revision);
    struct folder folder;
    struct name_list names = {0};
    const char *chosen = NULL;
    const bool listed = list_folder(l, snapshots, NULL, &folder);
    for (size_t i = 0; listed && i < folder.subfolders.count; i++) {
        const char *name = folder.subfolders.items[i];
        name_list_add(&names, name, strlen(name));
        if (folder.subfolders.count == 1 || strcmp(name, revision) == 0)
            chosen = name;
    }
    folder_free(&folder);
    if (listed && !chosen)
        set_error(l->err, ERR_USAGE, "%s: refs/main names no snapshot; %s%s", root,
                  names.count ? "name one in snapshots/: " : "download the model again", names.text);
    return chosen ? arena_printf(l->arena, l->err, "%s/%s", snapshots, chosen) : NULL;
}

/* The snapshot if `path` is a model's root in the Hugging Face cache, else `path`. */
static const char *resolve_hub_cache(const struct loading *l, const char *path)
{
    const char *snapshots = arena_printf(l->arena, l->err, "%s/snapshots", path);
    const char *refs = arena_printf(l->arena, l->err, "%s/refs", path),
               *blobs = arena_printf(l->arena, l->err, "%s/blobs", path);
    if (!snapshots || !refs || !blobs)
        return NULL;
    return is_folder(snapshots) && (is_folder(refs) || is_folder(blobs) || strstr(path, "models--"))
               ? choose_snapshot(l, path, snapshots)
               : path;
}

static bool load_folder(struct loading *l)
{
    struct checkpoint *checkpoint = l->checkpoint;
    struct folder top = {0};
    const bool ok = (checkpoint->folder = resolve_hub_cache(l, checkpoint->path)) &&
                    list_folder(l, checkpoint->folder, NULL, &top) && load_model_folder(l, &top);
    folder_free(&top);
    return ok &&
           (!checkpoint->options.variant || l->found_variant ||
            fail(l->err, ERR_USAGE, "%s: no file is of variant=%.100s; leave it out to read %s",
                 checkpoint->path, checkpoint->options.variant, checkpoint->components.items[0].file->name));
}

bool load_path(struct checkpoint *checkpoint, json_t *metadata, struct error *err)
{
    struct loading l = {checkpoint, &checkpoint->arena, metadata, .err = err};
    if (is_folder(checkpoint->path))
        return load_folder(&l);
    return (checkpoint->folder = folder_of(l.arena, checkpoint->path, err)) &&
           begin_component(&l, checkpoint->folder, "") &&
           load_file(&l, checkpoint->path, ends_with_any_case(checkpoint->path, ".index.json"), metadata);
}
