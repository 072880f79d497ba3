#include "checkpoint/checkpoint.h"

#include "base/cache.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "checkpoint/fuse_layers.h"
#include "checkpoint/key.h"
#include "checkpoint/load.h"
#include "schemes/schemes.h"
#include "tensor/strided.h"

enum { MAX_SKIP_WARNINGS = 10 };

static bool keep_metadata(struct checkpoint *checkpoint, const json_t *metadata, struct error *err)
{
    char *text = dump_json(metadata, JSON_INDENT(1));
    checkpoint->metadata = text;
    return text ? arena_defer(&checkpoint->arena, free, text, err) : fail_memory(err);
}

static bool load(struct checkpoint *checkpoint, struct error *err)
{
    json_t *metadata = json_object();
    const bool ok = metadata
                        ? load_path(checkpoint, metadata, err) && keep_metadata(checkpoint, metadata, err)
                        : fail_memory(err);
    json_decref(metadata);
    return ok;
}

/* The entries keep their places, so they keep their paths and the order of those. */
static bool transpose_all(struct checkpoint *checkpoint, struct error *err)
{
    const struct catalog *from = &checkpoint->catalog;
    struct catalog *to = &checkpoint->transposed;
    *to = *from;
    to->entries.items =
        arena_copy(to->arena, from->entries.items, from->entries.count * sizeof(struct entry), err);
    for (size_t i = 0; to->entries.items && i < to->entries.count; i++) {
        struct entry *entry = &to->entries.items[i];
        const enum dtype stored = entry->tensor->dtype;
        if (!(entry->tensor = tensor_reverse_axes(to->arena, entry->tensor, err)))
            return false;
        if (entry->tensor->dtype != stored)
            entry->flags &= ~IN_STORED;
    }
    return to->entries.items;
}

static bool refuse_if_all_skipped(const struct catalog *catalog, struct error *err)
{
    const struct skipped *first = catalog->skipped.items;
    return catalog->entries.count || !first ||
           fail(err, ERR_UNSUPPORTED, "no tensor can be served; " QUOTED ": %s", first->name, first->reason);
}

struct side_folder {
    struct checkpoint *checkpoint;
    const char *path;
};

static bool open_side_file(const void *context, const char *name, struct source **out, struct error *err)
{
    const struct side_folder *folder = context;
    return checkpoint_side_file(folder->checkpoint, folder->path, name, out, err);
}

/* The path is that of a file named like model-00001-of-00004.safetensors. */
static bool is_lone_shard(const struct checkpoint *checkpoint, const struct component *component)
{
    const struct source *file = component->file;
    return file && strcmp(file->path, checkpoint->path) == 0 && find_shard_mark(file->name).count > 1;
}

static bool decode_weights(struct checkpoint *checkpoint, struct error *err)
{
    struct catalog *catalog = &checkpoint->catalog;
    const size_t stored_count = catalog->entries.count;
    /* ModelOpt adds the second only to files that it has reworked for ComfyUI. */
    const bool for_comfyui = strstr(checkpoint->metadata, "\"_quantization_metadata\":") ||
                             strstr(checkpoint->metadata, "\"quantization_config\":");
    for (size_t i = 0; i < checkpoint->components.count; i++) {
        struct component *component = &checkpoint->components.items[i];
        const struct side_files files = {open_side_file, &(struct side_folder){checkpoint, component->folder},
                                         is_lone_shard(checkpoint, component), for_comfyui};
        const size_t before = catalog->entries.count;
        if (!schemes_decode(catalog, component->first_entry, component->entry_count, &files, err))
            return false;
        /* Where its entries will be once the weights are placed among them. */
        component->first_entry += before - stored_count;
        component->entry_count += catalog->entries.count - before;
    }
    return schemes_place(catalog, stored_count, err);
}

static bool arrange_tensors(struct checkpoint *checkpoint, struct error *err)
{
    struct catalog *catalog = &checkpoint->catalog;
    return (!checkpoint->options.key || select_key(checkpoint, err)) && catalog_sort_names(catalog, err) &&
           decode_weights(checkpoint, err) && refuse_if_all_skipped(catalog, err) &&
           catalog_assign_paths(catalog, err) && fuse_layers(&checkpoint->fused, catalog, err) &&
           transpose_all(checkpoint, err);
}

struct checkpoint *checkpoint_open(const char *path, const struct checkpoint_options *options,
                                   struct error *err)
{
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint, err);
    if (!checkpoint)
        return NULL;
    checkpoint->sources.arena = checkpoint->catalog.arena = checkpoint->fused.arena = &checkpoint->arena;
    checkpoint->path = path;
    checkpoint->options = *options;
    if (load(checkpoint, err) && (arrange_tensors(checkpoint, err) || fail_within(err, "%s", path)))
        return checkpoint;
    checkpoint_close(checkpoint);
    return NULL;
}

void checkpoint_warn(const struct checkpoint *checkpoint)
{
    const struct catalog *catalog = &checkpoint->catalog;
    if (catalog->entries.count == 0)
        log_warning("%s holds no tensors", checkpoint->path);
    for (size_t i = 0; i < min_u64(catalog->skipped.count, MAX_SKIP_WARNINGS); i++)
        log_warning("%s: skipped " QUOTED ": %s", checkpoint->path, catalog->skipped.items[i].name,
                    catalog->skipped.items[i].reason);
    if (catalog->skipped.count > MAX_SKIP_WARNINGS)
        log_warning("%s: skipped %zu more, which index.json lists", checkpoint->path,
                    catalog->skipped.count - MAX_SKIP_WARNINGS);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    cache_clear();
    catalog_free(&checkpoint->catalog);
    catalog_free(&checkpoint->fused);
    free(checkpoint->components.items);
    sources_close(&checkpoint->sources);
    arena_free(&checkpoint->arena);
    free(checkpoint);
}

bool checkpoint_side_file(struct checkpoint *checkpoint, const char *folder, const char *name,
                          struct source **out, struct error *err)
{
    const char *path = arena_printf(&checkpoint->arena, err, "%s/%s", folder, name);
    struct stat status;
    *out = NULL;
    return path && (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
                    (*out = sources_open(&checkpoint->sources, path, err)));
}
