#include "views/models/safetensors_model.h"

#include "base/json.h"
#include "formats/safetensors.h"
#include "views/models/config.h"
#include "views/models/safetensors_file.h"
#include "views/models/side_files.h"

#define MODELS "models/safetensors"

static const struct variant {
    const char *folder;
    enum dtype dtype;
    const char *torch_dtype;
} variants[] = {
    {MODELS "/stored", AS_STORED, NULL},
    {MODELS "/f32", DT_F32, "float32"},
    {MODELS "/f16", DT_F16, "float16"},
    {MODELS "/bf16", DT_BF16, "bfloat16"},
};

struct model {
    struct documents *documents;
    struct checkpoint *checkpoint;
    struct side_files side_files;
    struct weights *weights; /* by component, as are the names of their files */
    const char *file_names[MAX_COMPONENTS];
};

/* Turns an ERR_ABSENT into the reason that `path` is absent. */
static bool record_absence(struct documents *documents, const char *path, struct error *err)
{
    return err->kind == ERR_ABSENT &&
           documents_add_absence(documents, path, arena_printf(documents->arena, err, "%s", err->text), err);
}

static bool place_side_file(const struct model *model, const struct variant *variant,
                            const struct side_file *file, struct error *err)
{
    struct documents *documents = model->documents;
    const bool decodes = variant->dtype != AS_STORED && model->weights[file->component].any_decoded;
    if (file->role == DESCRIBES_PARTS && decodes)
        return true;
    const char *path = arena_printf(documents->arena, err, "%s/%s", variant->folder, file->path);
    if (!file->source)
        return documents_add_absence(documents, path, file->fault, err);
    if (file->role != MODEL_CONFIG)
        return documents_add_file(documents, path, carried_file(file->source), err);
    const struct config_edit *edit =
        arena_copy(documents->arena, &(struct config_edit){file->source, variant->torch_dtype, decodes},
                   sizeof *edit, err);
    return edit && documents_add_file(documents, path, edited_config(edit), err);
}

static bool require_complete(const struct catalog *catalog, struct error *err)
{
    const struct skipped *first = catalog->skipped.items;
    return !catalog->skipped.count ||
           fail(err, ERR_ABSENT, "the model would lack " QUOTED ", which is skipped: %s", first->name,
                first->reason);
}

static bool add_variant(const struct model *model, const struct variant *variant, struct error *err)
{
    struct documents *documents = model->documents;
    const struct checkpoint *checkpoint = model->checkpoint;
    struct segment_list *files[MAX_COMPONENTS];
    const size_t count = checkpoint->components.count;
    if (!require_complete(&checkpoint->catalog, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!(files[i] = safetensors_file(documents->arena, &model->weights[i], variant->dtype, err)))
            return false;
    for (size_t i = 0; i < count; i++) {
        const char *path = arena_printf(documents->arena, err, "%s/%s%s", variant->folder,
                                        checkpoint->components.items[i].prefix, model->file_names[i]);
        if (!documents_add(documents, (struct document){path, segment_list_open, files[i]}, err))
            return false;
    }
    for (size_t i = 0; i < model->side_files.list.count; i++)
        if (!place_side_file(model, variant, &model->side_files.list.items[i], err))
            return false;
    return true;
}

/* Only a safetensors source has metadata that loaders look for in the header, such as a LoRA's ranks. */
static bool gather_components(struct model *model, struct error *err)
{
    struct checkpoint *checkpoint = model->checkpoint;
    const char *text = checkpoint->format == &safetensors_format ? checkpoint->metadata : "{}";
    json_t *metadata = parse_json(text, strlen(text), 0, err);
    bool ok = metadata || err->kind != ERR_NOMEM;
    for (size_t i = 0; ok && i < checkpoint->components.count; i++) {
        const struct component *component = &checkpoint->components.items[i];
        const size_t length = strlen(component->prefix);
        ok = weights_gather(&model->weights[i], checkpoint, component,
                            length ? json_object_getn(metadata, component->prefix, length - 1) : metadata,
                            err) &&
             (model->file_names[i] = add_component_files(&model->side_files, i, err));
    }
    json_decref(metadata);
    return ok;
}

static bool gather_model(struct model *model, struct error *err)
{
    struct checkpoint *checkpoint = model->checkpoint;
    if (checkpoint->catalog.entries.count == 0)
        return fail(err, ERR_ABSENT, "the checkpoint holds no tensors");
    if (checkpoint->components.count > MAX_COMPONENTS)
        return fail(err, ERR_ABSENT, "the checkpoint has more components than the limit of %d",
                    MAX_COMPONENTS);
    model->weights =
        arena_allocate(&checkpoint->arena, checkpoint->components.count, sizeof *model->weights, err);
    if (!model->weights || !gather_components(model, err) || !add_subfolder_files(&model->side_files, err))
        return false;
    for (size_t i = 0; i < model->side_files.list.count; i++) {
        const struct side_file *file = &model->side_files.list.items[i];
        if (file->fault && !(model->weights[file->component].warning = arena_printf(
                                 &checkpoint->arena, err, "the model lacks %s: %s", file->path, file->fault)))
            return false;
    }
    return true;
}

static bool add_variants(const struct model *model, struct error *err)
{
    for (const struct variant *variant = variants; variant < variants + COUNT_OF(variants); variant++)
        if (!add_variant(model, variant, err) && !record_absence(model->documents, variant->folder, err))
            return false;
    return true;
}

bool add_safetensors_models(struct documents *documents, struct checkpoint *checkpoint, struct error *err)
{
    struct model model = {documents, checkpoint, .side_files.checkpoint = checkpoint};
    const bool ok =
        gather_model(&model, err) ? add_variants(&model, err) : record_absence(documents, MODELS, err);
    free(model.side_files.list.items);
    return ok;
}
