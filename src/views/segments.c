#include "views/segments.h"

#include "base/json.h"

enum { ITEMS_PER_MARK = 16 };

struct mark {
    uint64_t position, tally;
};

struct segment_list {
    emit_fn *emit;
    const void *subject;
    size_t items;
    pthread_mutex_t lock;
    struct mark *marks; /* where every ITEMS_PER_MARK-th item starts; NULL until measured */
    struct file file;
};

void emit_file(struct sink *sink, struct file file)
{
    if (!sink->failed && file.size > MAX_FILE_BYTES - sink->position)
        sink->failed = !fail(sink->err, ERR_UNSUPPORTED, "the file would pass the limit of 2^62 bytes");
    if (sink->failed)
        return;
    const uint64_t start = max_u64(sink->position, sink->start),
                   end = min_u64(sink->position + file.size, sink->end);
    if (start < end)
        sink->failed = !file.read(&file, start - sink->position, end - start,
                                  sink->out + (start - sink->start), sink->err);
    sink->position += file.size;
    sink->costly |= file.costly;
}

void emit_bytes(struct sink *sink, const void *bytes, size_t length)
{
    emit_file(sink, bytes_file(bytes, length));
}

void emit_text(struct sink *sink, const char *text)
{
    emit_bytes(sink, text, strlen(text));
}

static bool read_repeated(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                          struct error *err)
{
    (void)err;
    const struct file *pattern = file->subject;
    size_t done = 0;
    for (; done < min_u64(length, pattern->size); done++)
        out[done] = ((const uint8_t *)pattern->subject)[(offset + done) % pattern->size];
    for (; done < length; done *= 2)
        memcpy(out + done, out, min_u64(done, length - done));
    return true;
}

void emit_repeated(struct sink *sink, const void *pattern, size_t size, uint64_t count)
{
    const struct file once = bytes_file(pattern, size);
    uint64_t total;
    emit_file(sink, (struct file){.size = mul_fits(size, count, &total) ? total : UINT64_MAX,
                                  .read = read_repeated,
                                  .subject = &once});
}

void emit_padding(struct sink *sink, uint8_t byte, uint64_t alignment)
{
    emit_repeated(sink, &byte, 1, (alignment - sink->position % alignment) % alignment);
}

static int emit_dumped(const char *bytes, size_t length, void *sink)
{
    emit_bytes(sink, bytes, length);
    return 0;
}

void emit_json(struct sink *sink, json_t *value, size_t flags)
{
    if (!sink->failed && (!value || json_dump_callback(value, emit_dumped, sink, JSON_OUTPUT | flags) != 0))
        sink->failed = !fail_memory(sink->err);
    json_decref(value);
}

bool read_segments(emit_fn *emit, const void *subject, uint64_t offset, size_t length, uint8_t *out,
                   struct error *err)
{
    struct sink sink = {.start = offset, .end = offset + length, .out = out, .err = err};
    emit(subject, 0, &sink);
    return !sink.failed;
}

static bool read_list(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                      struct error *err)
{
    const struct segment_list *list = file->subject;
    size_t low = 0, high = div_up(list->items, ITEMS_PER_MARK);
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(list->marks[middle].position <= offset ? &low : &high) = middle;
    }
    struct sink sink = {
        list->marks[low].position, list->marks[low].tally, offset, offset + length, out, .err = err};
    for (size_t item = low * ITEMS_PER_MARK; item < list->items && sink.position < sink.end && !sink.failed;
         item++)
        list->emit(list->subject, item, &sink);
    return !sink.failed;
}

static bool measure_list(struct segment_list *list, struct error *err)
{
    struct mark *marks = allocate(div_up(list->items, ITEMS_PER_MARK), sizeof *marks, err);
    struct sink sink = {.failed = !marks, .err = err};
    for (size_t item = 0; marks && item < list->items && !sink.failed; item++) {
        if (item % ITEMS_PER_MARK == 0)
            marks[item / ITEMS_PER_MARK] = (struct mark){sink.position, sink.tally};
        list->emit(list->subject, item, &sink);
    }
    if (sink.failed) {
        free(marks);
        return false;
    }
    list->marks = marks;
    list->file =
        (struct file){.size = sink.position, .read = read_list, .subject = list, .costly = sink.costly};
    return true;
}

static void free_marks(void *list)
{
    free(((struct segment_list *)list)->marks);
}

struct segment_list *segment_list_new(struct arena *arena, emit_fn *emit, const void *subject, size_t items,
                                      struct error *err)
{
    struct segment_list *list = arena_allocate(arena, 1, sizeof *list, err);
    if (!list)
        return NULL;
    *list = (struct segment_list){emit, subject, items, .lock = PTHREAD_MUTEX_INITIALIZER};
    return arena_defer(arena, free_marks, list, err) ? list : NULL;
}

bool segment_list_open(void *list, struct file *out, struct error *err)
{
    struct segment_list *segments = list;
    pthread_mutex_lock(&segments->lock);
    const bool ok = segments->marks || measure_list(segments, err);
    *out = segments->file;
    pthread_mutex_unlock(&segments->lock);
    return ok;
}

void emit_list(struct sink *sink, struct segment_list *list)
{
    struct file file;
    sink->failed = sink->failed || !segment_list_open(list, &file, sink->err);
    if (!sink->failed)
        emit_file(sink, file);
}
