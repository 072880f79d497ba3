#include <stdio.h>

#include "base/text.h"
#include "views/index.h"

/* One long name must not push every line's columns off the screen. */
enum { MAX_COLUMN_WIDTH = 80 };

enum { NAME, DTYPE, SHAPE, BYTES, COLUMNS };

static const char *const headings[COLUMNS] = {"NAME", "DTYPE", "SHAPE", "BYTES"};

struct table {
    const struct catalog *catalog;
    struct segment_list *lines;
    pthread_mutex_t lock;
    size_t widths[COLUMNS]; /* zero until the first open */
};

struct row {
    const char *cells[COLUMNS];
    char name[ESCAPED_SIZE(MAX_NAME_BYTES)], bytes[24];
    struct shape_text shape;
};

/* A decoded weight has no stored bytes of its own, and its scheme stands for a dtype. */
static void fill_row(struct row *row, const struct entry *entry)
{
    const struct tensor *tensor = entry->tensor;
    const char *scheme = entry->origin ? entry->origin->scheme : NULL;
    escape_text(row->name, entry->name, entry->name_length, " \\");
    row->shape = shape_to_text(tensor->dims, tensor->rank);
    sprintf(row->bytes, "%zu", scheme ? 0 : dtype_bytes(tensor->dtype, tensor->elems));
    row->cells[NAME] = *row->name ? row->name : "\"\"";
    row->cells[DTYPE] = scheme ? scheme : dtypes[tensor->dtype].name;
    row->cells[SHAPE] = row->shape.text;
    row->cells[BYTES] = row->bytes;
}

static size_t width_of(const char *text)
{
    size_t characters = 0;
    for (; *text; text++)
        characters += (*text & 0xC0) != 0x80;
    return characters;
}

static void emit_line(const void *subject, size_t item, struct sink *sink)
{
    const struct table *table = subject;
    struct row row;
    if (item)
        fill_row(&row, &table->catalog->entries.items[item - 1]);
    const char *const *cells = item ? row.cells : headings;
    for (size_t column = 0; column < COLUMNS; column++) {
        const size_t padding =
            table->widths[column] - min_u64(table->widths[column], width_of(cells[column]));
        emit_repeated(sink, " ", 1, column == BYTES ? padding : 0);
        emit_text(sink, cells[column]);
        emit_repeated(sink, " ", 1, column == BYTES ? 0 : padding + 2);
    }
    emit_text(sink, "\n");
}

static void widen_columns(struct table *table, const char *const *cells)
{
    for (size_t column = 0; column < COLUMNS; column++)
        table->widths[column] =
            max_u64(table->widths[column], min_u64(width_of(cells[column]), MAX_COLUMN_WIDTH));
}

static bool open_table(void *subject, struct file *out, struct error *err)
{
    struct table *table = subject;
    pthread_mutex_lock(&table->lock);
    if (!table->widths[NAME]) {
        widen_columns(table, headings);
        for (size_t i = 0; i < table->catalog->entries.count; i++) {
            struct row row;
            fill_row(&row, &table->catalog->entries.items[i]);
            widen_columns(table, row.cells);
        }
    }
    pthread_mutex_unlock(&table->lock);
    return segment_list_open(table->lines, out, err);
}

bool add_index_text(struct documents *documents, const char *path, const struct catalog *catalog,
                    struct error *err)
{
    struct table *table = arena_allocate(documents->arena, 1, sizeof *table, err);
    if (!table)
        return false;
    *table = (struct table){
        catalog, segment_list_new(documents->arena, emit_line, table, 1 + catalog->entries.count, err),
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return table->lines && documents_add(documents, (struct document){path, open_table, table}, err);
}
