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
    "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "1_Pooling/config.json",
};
/* clang-format on */
static const char *const describing_parts[] = {"quantize_config.json", "quant_config.json",
                                               "hf_quant_config.json"};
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

static bool add_weightless(struct side_files *files, const char *name, struct error *err)
{
    struct checkpoint *checkpoint = files->checkpoint;
    if (!*name || *name == '.' || strchr(name, '/'))
        return true;
    const struct place place = {arena_printf(&checkpoint->arena, err, "%s/%s", checkpoint->folder, name),
                                arena_printf(&checkpoint->arena, err, "%s/", name), 0};
    return place.folder && place.prefix &&
           (has_weights(checkpoint, place.prefix) ||
            (add_carried(files, &place, err) && add_side_file(files, &place, "config.json", CARRIED, err)));
}

bool add_pipeline_files(struct side_files *files, struct error *err)
{
    const size_t known = files->list.count;
    if (has_weights(files->checkpoint, ""))
        return true;
    if (!add_side_file(files, &(struct place){files->checkpoint->folder, "", 0}, "model_index.json", CARRIED,
                       err))
        return false;
    if (files->list.count == known || !files->list.items[known].source)
        return true;
    json_t *index = source_json(files->list.items[known].source, 0, err), *value;
    bool ok = index || err->kind != ERR_NOMEM;
    const char *name;
    size_t count = 0;
    json_object_foreach (index, name, value)
        ok = ok && (!json_is_array(value) || ++count > MAX_COMPONENTS || add_weightless(files, name, err));
    json_decref(index);
    return ok;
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
