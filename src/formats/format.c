#include "formats/format.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/gguf/gguf.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"
#include "formats/pytorch/pytorch.h"
#include "formats/safetensors.h"

/* In the order of probing: those with a magic number come before those that are guessed from structure. */
static const struct format *const formats[] = {
    &gguf_format, &npy_format, &npz_format, &pytorch_format, &safetensors_format, &onnx_format,
};

const struct format *format_probe(const uint8_t *head, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->probe(head, length))
            return formats[i];
    return NULL;
}

static const char *what_it_is_instead(const uint8_t *head, size_t length)
{
    static const uint8_t zeros[PROBE_BYTES];
    char text[256] = {0};
    memcpy(text, head, min_u64(length, sizeof text - 1));
    if (length == 0)
        return "the file is empty; download or copy it again";
    if (strstr(text, "version https://git-lfs"))
        return "this is a Git LFS pointer, not the checkpoint; fetch it with 'git lfs pull'";
    if (strcasestr(text, "<!doctype html") || strcasestr(text, "<html") || strcasestr(text, "<?xml"))
        return "this is an HTML or XML page, not a checkpoint; check the download's address and access "
               "rights";
    if (text[0] == '\x80' && text[1] >= 2 && text[1] <= 5)
        return "this is a plain pickle, not a checkpoint in a known format; save its contents with "
               "torch.save()";
    if (starts_with(text, "{\"") || starts_with(text, "{\n") || starts_with(text, "{\r\n"))
        return "this is JSON, not a checkpoint; name the model's folder or its weights, or if it is a "
               "download, "
               "read it for the server's error";
    if (starts_with(text, "lmgg") || starts_with(text, "fmgg") || starts_with(text, "tjgg"))
        return "this is ggml's format from before GGUF, as old llama.cpp and whisper.cpp write; use the "
               "model's GGUF or its original checkpoint";
    if (memcmp(head, zeros, length) == 0)
        return "the file starts with zeros, like a download that never finished; download it again";
    return "not a checkpoint in a known format (safetensors, PyTorch, GGUF, NumPy, ONNX); if it is a "
           "download or an archive, fetch or unpack it again";
}

const struct format *scan_file(struct scan *scan, struct error *err)
{
    struct source *source = scan->source;
    const size_t length = min_u64(source->map.size, PROBE_BYTES);
    const struct format *format = format_probe(source->map.data, length);
    const bool ok = format ? format->scan(scan, err)
                           : fail(err, ERR_CORRUPT, "%s", what_it_is_instead(source->map.data, length));
    if (!ok)
        prefix_error(err, "%s", source->path);
    mapping_trim(&source->map);
    return source_check(source, err) && ok ? format : NULL;
}

/* A name past the limit is cut just beyond it, where the catalog refuses it. */
struct full_name {
    char text[MAX_NAME_BYTES + 2];
    size_t length;
};

static void prefix_name(struct full_name *full, const char *prefix, const char *name, size_t length)
{
    char *rest = stpcpy(full->text, prefix);
    char *end = mempcpy(rest, name, min_u64(length, MAX_NAME_BYTES + 1 - (rest - full->text)));
    *end = '\0';
    full->length = end - full->text;
}

/* Consecutive tensors of a file share one copy of its name. */
static const char *source_label(const struct scan *scan, struct error *err)
{
    const struct catalog *catalog = scan->catalog;
    struct full_name label;
    prefix_name(&label, scan->prefix, scan->source->name, strlen(scan->source->name));
    const char *last =
        catalog->entries.count ? catalog->entries.items[catalog->entries.count - 1].source : NULL;
    return last && strcmp(last, label.text) == 0 ? last
                                                 : arena_copy(catalog->arena, label.text, label.length, err);
}

bool scan_add(struct scan *scan, const char *name, size_t length, const struct tensor *tensor,
              struct error *err)
{
    struct full_name full;
    prefix_name(&full, scan->prefix, name, length);
    if (!tensor)
        return fail_within(err, "tensor " QUOTED, full.text);
    const struct entry entry = {.name = full.text,
                                .name_length = full.length,
                                .source = source_label(scan, err),
                                .tensor = tensor,
                                .flags = IN_STORED | IN_VIEWS};
    return entry.source && catalog_add(scan->catalog, entry, err);
}

bool scan_skip(struct scan *scan, const char *name, size_t length, const char *reason, struct error *err)
{
    struct full_name full;
    prefix_name(&full, scan->prefix, name, length);
    return catalog_skip(scan->catalog, full.text, reason, err);
}

bool scan_note(struct scan *scan, const char *key, size_t length, json_t *value, struct error *err)
{
    json_t *text = text_to_json(key, length);
    const bool ok = text && json_object_setn(scan->metadata, json_string_value(text),
                                             json_string_length(text), value) == 0;
    json_decref(text);
    json_decref(value);
    return ok || fail_memory(err);
}
