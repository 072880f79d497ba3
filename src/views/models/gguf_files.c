#include "views/models/gguf_files.h"

#include "base/log.h"
#include "formats/gguf/gguf.h"
#include "tensor/stored.h"
#include "views/models/gguf_mix.h"
#include "views/models/overflow.h"

#define FOLDER "models/gguf"
#define FILE_TYPE_KEY "general.file_type"
#define VERSION_KEY "general.quantization_version"

enum { QUANTIZATION_VERSION = 2 };

/* A key is copied whole, name and type included. */
struct carried_key {
    uint64_t start, end;
    bool is_replaced; /* in every file but the stored one */
};

/* What all the files share. */
struct model {
    const char *path;
    const struct entry *entries;
    struct mix_model survey;
    struct file key_bytes; /* little-endian, at the offsets that they have in the source */
    struct carried_key *keys;
    size_t key_count, replaced_count;
    uint64_t alignment;
};

struct model_file {
    const struct model *model;
    const struct mix *mix; /* NULL for the stored one */
    atomic_bool *warned;
};

struct output_tensor {
    const struct entry *entry;
    enum dtype dtype;
};

static void emit_u32(struct sink *sink, uint32_t value)
{
    emit_bytes(sink, &value, sizeof value);
}

static void emit_u64(struct sink *sink, uint64_t value)
{
    emit_bytes(sink, &value, sizeof value);
}

static void emit_string(struct sink *sink, const char *text, size_t length)
{
    emit_u64(sink, length);
    emit_bytes(sink, text, length);
}

static void emit_u32_key(struct sink *sink, const char *name, uint32_t value)
{
    emit_string(sink, name, strlen(name));
    emit_u32(sink, GGUF_U32);
    emit_u32(sink, value);
}

static void emit_counts(const struct model_file *file, struct sink *sink)
{
    enum { ADDED_KEYS = 2 };
    const struct model *model = file->model;
    emit_text(sink, GGUF_MAGIC);
    emit_u32(sink, GGUF_VERSION);
    emit_u64(sink, model->survey.count);
    emit_u64(sink, file->mix ? model->key_count - model->replaced_count + ADDED_KEYS : model->key_count);
}

struct excerpt {
    const struct file *whole;
    uint64_t start;
};

static bool read_excerpt(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                         struct error *err)
{
    const struct excerpt *excerpt = file->subject;
    return excerpt->whole->read(excerpt->whole, excerpt->start + offset, length, out, err);
}

static void emit_carried_key(const struct model_file *file, size_t index, struct sink *sink)
{
    const struct carried_key *key = &file->model->keys[index];
    const struct excerpt excerpt = {&file->model->key_bytes, key->start};
    if (!(file->mix && key->is_replaced))
        emit_file(sink,
                  (struct file){.size = key->end - key->start, .read = read_excerpt, .subject = &excerpt});
}

static void emit_added_keys(const struct model_file *file, struct sink *sink)
{
    if (!file->mix)
        return;
    emit_u32_key(sink, VERSION_KEY, QUANTIZATION_VERSION);
    emit_u32_key(sink, FILE_TYPE_KEY, file->mix->file_type);
}

static struct output_tensor output_tensor(const struct model_file *file, size_t index)
{
    const struct model *model = file->model;
    if (!file->mix)
        return (struct output_tensor){&model->entries[index], model->entries[index].tensor->dtype};
    const struct weight *weight = &model->survey.weights[index];
    return (struct output_tensor){weight->entry, mix_dtype(file->mix, &model->survey, weight)};
}

/* The tally is the offset of the tensor's bytes from those of the first. */
static void emit_listing(const struct model_file *file, size_t index, struct sink *sink)
{
    const struct output_tensor out = output_tensor(file, index);
    const struct tensor *tensor = out.entry->tensor;
    const size_t prefix = file->model->survey.prefix_length,
                 rank = file->mix ? ggml_rank(tensor) : tensor->rank;
    emit_string(sink, out.entry->name + prefix, out.entry->name_length - prefix);
    emit_u32(sink, rank);
    for (size_t axis = 1; axis <= rank; axis++)
        emit_u64(sink, tensor->dims[tensor->rank - axis]);
    emit_u32(sink, dtypes[out.dtype].ggml_id);
    emit_u64(sink, sink->tally);
    sink->tally += round_up(dtype_bytes(out.dtype, tensor->elems), file->model->alignment);
}

static void warn_if_requantised(const struct model_file *file, struct output_tensor out)
{
    const enum dtype stored = out.entry->tensor->dtype;
    if (out.dtype != stored && dtypes[stored].class == CLASS_BLOCK &&
        dtypes[out.dtype].class == CLASS_BLOCK && !atomic_exchange(file->warned, true))
        log_warning("%s: " FOLDER
                    "/%s.gguf requantises weights that are already quantised, which loses quality "
                    "twice; start from an f16 or bf16 model if there is one",
                    file->model->path, file->mix->name);
}

static void emit_data(const struct model_file *file, size_t index, struct sink *sink)
{
    const struct output_tensor out = output_tensor(file, index);
    const struct file data = weight_file(out.entry->name, out.entry->tensor, out.dtype);
    if (sink->position < sink->end && sink->position + data.size > sink->start)
        warn_if_requantised(file, out);
    emit_file(sink, data);
    emit_padding(sink, 0, file->model->alignment);
}

/* The counts, each carried key, the added keys, each tensor's listing, padding, and each tensor's data. */
static size_t item_count(const struct model *model)
{
    return 1 + model->key_count + 1 + model->survey.count + 1 + model->survey.count;
}

static void emit_item(const void *subject, size_t item, struct sink *sink)
{
    const struct model_file *file = subject;
    const size_t added_keys = 1 + file->model->key_count,
                 padding = added_keys + 1 + file->model->survey.count;
    if (item == 0)
        emit_counts(file, sink);
    else if (item < added_keys)
        emit_carried_key(file, item - 1, sink);
    else if (item == added_keys)
        emit_added_keys(file, sink);
    else if (item < padding)
        emit_listing(file, item - added_keys - 1, sink);
    else if (item == padding)
        emit_padding(sink, 0, file->model->alignment);
    else
        emit_data(file, item - padding - 1, sink);
}

static bool open_key_bytes(struct model *model, const struct gguf_header *header, struct arena *arena,
                           struct error *err)
{
    const uint64_t size = header->tensor_list.position;
    if (header->tensor_list.big_endian) {
        model->key_bytes = bytes_file(gguf_little_endian_keys(header, arena, err), size);
        return model->key_bytes.subject;
    }
    const struct tensor *bytes =
        tensor_stored(arena, header->source, 0, DT_U8, &(struct shape){1, {size}}, err);
    if (bytes)
        model->key_bytes = tensor_file("the keys", bytes, DT_U8);
    return bytes;
}

/* With the keys of a split model, llama.cpp would look for the other parts. */
static bool carry_keys(struct model *model, const struct gguf_header *header, struct arena *arena,
                       struct error *err)
{
    if (!(model->keys = arena_allocate(arena, header->keys.count, sizeof *model->keys, err)))
        return false;
    for (size_t i = 0; i < header->keys.count; i++) {
        const struct gguf_key *key = &header->keys.items[i];
        if (gguf_is_split_key(key->name))
            continue;
        const bool is_replaced =
            gguf_text_is(key->name, FILE_TYPE_KEY) || gguf_text_is(key->name, VERSION_KEY);
        model->keys[model->key_count++] = (struct carried_key){key->start, key->end, is_replaced};
        model->replaced_count += is_replaced;
    }
    model->alignment = header->alignment;
    return open_key_bytes(model, header, arena, err);
}

static struct model *build_model(struct checkpoint *checkpoint, struct error *err)
{
    struct arena *arena = &checkpoint->arena;
    const struct component *component = &checkpoint->components.items[0];
    struct model *model = arena_allocate(arena, 1, sizeof *model, err);
    struct weight *weights = arena_allocate(arena, component->entry_count, sizeof *weights, err);
    struct source *first =
        model && weights ? gguf_first_part(&checkpoint->sources, component->file, err) : NULL;
    if (!first)
        return NULL;
    model->path = checkpoint->path;
    model->entries =
        component->entry_count ? &checkpoint->catalog.entries.items[component->first_entry] : NULL;
    for (size_t i = 0; i < component->entry_count; i++)
        weights[i].entry = &model->entries[i];
    model->survey = (struct mix_model){
        .weights = weights, .count = component->entry_count, .prefix_length = strlen(component->prefix)};

    struct gguf_header header;
    const bool ok = gguf_read_header(&header, first, NULL, err) && carry_keys(model, &header, arena, err);
    if (ok)
        mix_model_survey(&model->survey, &header);
    gguf_free_header(&header);
    return source_check(first, err) && ok ? model : NULL;
}

static bool add_file(struct documents *documents, const struct model *model, const struct mix *mix,
                     struct error *err)
{
    const char *path = arena_printf(documents->arena, err, FOLDER "/%s.gguf", mix ? mix->name : "stored");
    const char *obstacle = mix ? mix_obstacle(mix, &model->survey) : NULL;
    if (obstacle)
        return documents_add_absence(documents, path, obstacle, err);
    struct model_file *file = arena_allocate(documents->arena, 1, sizeof *file, err);
    if (!file)
        return false;
    *file = (struct model_file){model, mix, arena_allocate(documents->arena, 1, sizeof *file->warned, err)};
    return file->warned && documents_add_segments(documents, path, emit_item, file, item_count(model), err);
}

static const char *folder_obstacle(const struct checkpoint *checkpoint)
{
    if (checkpoint->options.key)
        return "key= leaves only a part of the model; leave it out";
    if (!gguf_can_read(checkpoint->components.items[0].file))
        return "it is for GGUF sources, whose keys describe the model; convert this one with llama.cpp's "
               "convert_hf_to_gguf.py first";
    if (checkpoint->components.count > 1)
        return "this folder holds several models; name one of its subfolders";
    if (checkpoint->catalog.skipped.count)
        return "the model would lack the tensors that index.json lists as skipped";
    return NULL;
}

bool add_gguf_models(struct documents *documents, struct checkpoint *checkpoint, struct error *err)
{
    const char *obstacle = folder_obstacle(checkpoint);
    if (obstacle)
        return documents_add_absence(documents, FOLDER, obstacle, err);
    const struct model *model = build_model(checkpoint, err);
    bool ok = model && add_file(documents, model, NULL, err);
    for (size_t i = 0; ok && i < mix_count; i++)
        ok = add_file(documents, model, &mixes[i], err);
    return ok;
}
