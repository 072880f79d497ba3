#include "views/models/side_files.h"

#include <dirent.h>

#include "base/text.h"
#include "views/models/config.h"

/* clang-format off */
static const char *const carried[] = {
    "generation_config.json", "scheduler_config.json", "chat_template.jinja", "chat_template.json",
    "preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json",
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "normalizer.json",
    "vocab.json", "vocab.txt", "merges.txt", "bpe.codes", "tekken.json", "tokenizer.model", "tiktoken.model",
    "spiece.model", "spm.model", "sentencepiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm",
    "spm_char.model", "prophetnet.tokenizer", "dict.txt", "byte_maps.json", "emoji.json", "entity_vocab.json",
    "target_vocab.json", "vocab-src.json", "vocab-tgt.json", "word_pronunciation.json", "word_shape.json",
    /* Without these, sentence-transformers would take the mean of the tokens, whatever the model needs. */
    "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json",
};
/* clang-format on */
static const char *const describing_parts[] = {"quantize_config.json", "quant_config.json",
                                               "hf_quant_config.json"};
/* What the folder of a pipeline's weightless component, or of a sentence-transformers module, adds to those.
 */
static const char *const in_weightless[] = {"config.json", NULL};
static const char *const in_module[] = {"config.json", "model.safetensors", "pytorch_model.bin", NULL};
static const char templates_folder[] = "additional_chat_templates";

struct place {
    const char *folder, *prefix;
    size_t component;
};

static bool add_side_file(struct side_files *files, const struct place *place, const char *name,
                          enum side_role role, struct error *err)
{
    struct arena *arena = &files->checkpoint->arena;
    struct side_file file = {.role = role, .component = place->component};
    if (!checkpoint_side_file(files->checkpoint, place->folder, name, &file.source, err)) {
        if (err->kind == ERR_NOMEM || !(file.fault = arena_printf(arena, err, "%s", err->text)))
            return false;
    } else if (!file.source) {
        return true;
    } else if (role == MODEL_CONFIG &&
               (file.source->map.size > MAX_CONFIG_BYTES || !json_span_is_object(config_span(file.source)))) {
        file.role = CARRIED;
    }
    return (file.path = arena_printf(arena, err, "%s%s", place->prefix, name)) &&
           ARRAY_PUSH(&files->list, err, file);
}

static bool add_side_files(struct side_files *files, const struct place *place, const char *const *names,
                           size_t count, enum side_role role, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!add_side_file(files, place, names[i], role, err))
            return false;
    return true;
}

static int is_template(const struct dirent *item)
{
    return ends_with(item->d_name, ".jinja");
}

static bool add_templates(struct side_files *files, const struct place *place, struct error *err)
{
    struct arena *arena = &files->checkpoint->arena;
    const struct place inner = {arena_printf(arena, err, "%s/%s", place->folder, templates_folder),
                                arena_printf(arena, err, "%s%s/", place->prefix, templates_folder),
                                place->component};
    struct dirent **items = NULL;
    bool ok = inner.folder && inner.prefix;
    const int count = ok ? scandir(inner.folder, &items, is_template, versionsort) : 0;
    for (int i = 0; i < count; i++) {
        ok = ok && (i >= MAX_COMPONENTS || add_side_file(files, &inner, items[i]->d_name, CARRIED, err));
        free(items[i]);
    }
    free(items);
    return ok;
}

static bool add_carried(struct side_files *files, const struct place *place, struct error *err)
{
    return add_side_files(files, place, carried, COUNT_OF(carried), CARRIED, err) &&
           add_templates(files, place, err);
}

static bool has_stem(const struct component *component, const char *stem)
{
    return strncasecmp(component->file->name, stem, strlen(stem)) == 0;
}

static bool is_diffusers_config(const struct side_file *file)
{
    return file->source && file->role == MODEL_CONFIG &&
           json_span_member(config_span(file->source), "_diffusers_version").start &&
           !json_span_member(config_span(file->source), "model_type").start;
}

/* With both configs in one folder, transformers would look there for both sets of weights. */
static const char *add_config(struct side_files *files, const struct place *place, struct error *err)
{
    const struct component *component = &files->checkpoint->components.items[place->component];
    const size_t known = files->list.count;
    if (has_stem(component, "pytorch_lora_weights"))
        return "pytorch_lora_weights.safetensors";
    if (!has_stem(component, "adapter_model") &&
        !add_side_file(files, place, "config.json", MODEL_CONFIG, err))
        return NULL;
    const bool has_config = files->list.count > known;
    if (has_stem(component, "diffusion_pytorch_model") ||
        (has_config && is_diffusers_config(&files->list.items[known])))
        return "diffusion_pytorch_model.safetensors";
    if (has_config || has_stem(component, "model") || has_stem(component, "pytorch_model"))
        return "model.safetensors";
    if (!add_side_file(files, place, "adapter_config.json", CARRIED, err))
        return NULL;
    return has_stem(component, "adapter_model") || files->list.count > known ? "adapter_model.safetensors"
                                                                             : "model.safetensors";
}

const char *add_component_files(struct side_files *files, size_t component, struct error *err)
{
    const struct checkpoint *checkpoint = files->checkpoint;
    const struct place place = {checkpoint->components.items[component].folder,
                                checkpoint->components.items[component].prefix, component};
    /* These formats rename the tensors, so a config beside them would load as random weights. */
    if (checkpoint->format->preference == PREFER_GGUF || checkpoint->format->preference == PREFER_ONNX)
        return "model.safetensors";
    return add_carried(files, &place, err) && add_side_files(files, &place, describing_parts,
                                                             COUNT_OF(describing_parts), DESCRIBES_PARTS, err)
               ? add_config(files, &place, err)
               : NULL;
}

static bool has_weights(const struct checkpoint *checkpoint, const char *prefix)
{
    for (size_t i = 0; i < checkpoint->components.count; i++)
        if (strcmp(checkpoint->components.items[i].prefix, prefix) == 0)
            return true;
    return false;
}

/* A subfolder whose weights are the checkpoint's has its files already. */
static bool add_subfolder(struct side_files *files, const char *name, const char *const *also,
                          struct error *err)
{
    struct checkpoint *checkpoint = files->checkpoint;
    if (!name || !*name || *name == '.' || strchr(name, '/'))
        return true;
    const struct place place = {arena_printf(&checkpoint->arena, err, "%s/%s", checkpoint->folder, name),
                                arena_printf(&checkpoint->arena, err, "%s/", name), 0};
    if (!place.folder || !place.prefix)
        return false;
    if (has_weights(checkpoint, place.prefix))
        return true;
    for (; *also; also++)
        if (!add_side_file(files, &place, *also, CARRIED, err))
            return false;
    return add_carried(files, &place, err);
}

/* Leaves NULL unless the file is carried and is JSON. */
static bool read_list(const struct side_files *files, const char *path, json_t **out, struct error *err)
{
    *out = NULL;
    for (size_t i = 0; i < files->list.count; i++)
        if (files->list.items[i].source && strcmp(files->list.items[i].path, path) == 0)
            return (*out = source_json(files->list.items[i].source, 0, err)) || err->kind != ERR_NOMEM;
    return true;
}

static bool add_pipeline(struct side_files *files, struct error *err)
{
    static const char file[] = "model_index.json";
    json_t *index = NULL, *value;
    bool ok = add_side_file(files, &(struct place){files->checkpoint->folder, "", 0}, file, CARRIED, err) &&
              read_list(files, file, &index, err);
    const char *name;
    size_t count = 0;
    json_object_foreach (index, name, value)
        ok = ok && (!json_is_array(value) || ++count > MAX_COMPONENTS ||
                    add_subfolder(files, name, in_weightless, err));
    json_decref(index);
    return ok;
}

static const char *module_path(const json_t *modules, size_t index)
{
    return json_string_value(json_object_get(json_array_get(modules, index), "path"));
}

static bool is_repeated(const json_t *modules, size_t index)
{
    const char *path = module_path(modules, index);
    while (path && index--)
        if (module_path(modules, index) && strcmp(module_path(modules, index), path) == 0)
            return true;
    return false;
}

/* sentence-transformers keeps the pooling and any dense layers after it in subfolders. */
static bool add_modules(struct side_files *files, struct error *err)
{
    json_t *modules;
    bool ok = read_list(files, "modules.json", &modules, err);
    for (size_t i = 0; ok && i < min_u64(json_array_size(modules), MAX_COMPONENTS); i++)
        ok = is_repeated(modules, i) || add_subfolder(files, module_path(modules, i), in_module, err);
    json_decref(modules);
    return ok;
}

bool add_subfolder_files(struct side_files *files, struct error *err)
{
    return has_weights(files->checkpoint, "") ? add_modules(files, err) : add_pipeline(files, err);
}

static bool read_carried(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                         struct error *err)
{
    struct source *source = (struct source *)file->subject;
    memcpy(out, mapping_bytes(&source->map, offset, length), length);
    return source_check(source, err);
}

struct file carried_file(struct source *source)
{
    return (struct file){.size = source->map.size, .read = read_carried, .subject = source};
}
