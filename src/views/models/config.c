#include "views/models/config.h"

#include "views/segments.h"

/* Composite models nest configs: thinker_config.text_config. */
enum { MAX_NESTING = 4 };

struct json_span config_span(const struct source *source)
{
    return json_span_of((const char *)source->map.data, source->map.size);
}

static bool is_dropped(const struct config_edit *edit, struct json_span key)
{
    return json_span_is(key, "transformers_weights") ||
           (edit->drop_quantization &&
            (json_span_is(key, "quantization_config") || json_span_is(key, "compression_config") ||
             json_span_is(key, "quantization")));
}

static bool names_dtype(struct json_span key)
{
    return json_span_is(key, "dtype") || json_span_is(key, "torch_dtype");
}

static void emit_span(struct sink *sink, const char *start, const char *end)
{
    emit_bytes(sink, start, end - start);
}

static void emit_object(const struct config_edit *edit, struct json_span object, int depth, struct sink *sink)
{
    /* transformers' own configs get both spellings. Others, such as diffusers', warn of keys they lack. */
    const bool sets_dtype = edit->torch_dtype && (json_span_member(object, "model_type").start ||
                                                  json_span_member(object, "torch_dtype").start);
    char line[64];
    const int length = snprintf(line, sizeof line, ",\n%*s", 2 * depth, "");
    bool first = true;
    emit_text(sink, "{");
    for (struct json_walk walk = {.container = object}; json_walk_next(&walk);) {
        if (is_dropped(edit, walk.key) || (sets_dtype && names_dtype(walk.key)))
            continue;
        emit_text(sink, line + first);
        first = false;
        emit_span(sink, walk.key.start, walk.value.start);
        /* A label may have any name, a setting's too. */
        if (depth < MAX_NESTING && json_span_is_object(walk.value) && !json_span_is(walk.key, "label2id"))
            emit_object(edit, walk.value, depth + 1, sink);
        else
            emit_span(sink, walk.value.start, walk.value.end);
    }
    for (int i = 0; sets_dtype && i < 2; i++) {
        snprintf(line + length, sizeof line - length, "\"%sdtype\": \"%s\"", i ? "torch_" : "",
                 edit->torch_dtype);
        emit_text(sink, line + first);
        first = false;
    }
    emit_bytes(sink, line + 1, first ? 0 : 2 * depth - 1);
    emit_text(sink, "}");
}

static void emit_config(const void *subject, size_t item, struct sink *sink)
{
    (void)item;
    const struct config_edit *edit = subject;
    emit_object(edit, config_span(edit->source), 1, sink);
    emit_text(sink, "\n");
}

static bool read_config(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                        struct error *err)
{
    const struct config_edit *edit = file->subject;
    return read_segments(emit_config, edit, offset, length, out, err) && source_check(edit->source, err);
}

struct file edited_config(const struct config_edit *edit)
{
    struct sink measure = {0};
    emit_config(edit, 0, &measure);
    return (struct file){.size = measure.position, .read = read_config, .subject = edit};
}
