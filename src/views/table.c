#include "views/table.h"

#include <stdarg.h>

static char *next_cell(struct row *row)
{
    row->cells[row->count++] = row->text + row->length;
    return row->text + row->length;
}

void row_add(struct row *row, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    row->length += vsprintf(next_cell(row), format, values) + 1;
    va_end(values);
}

void row_add_name(struct row *row, const struct entry *entry)
{
    char *cell = next_cell(row);
    escape_text(cell, entry->name, entry->name_length, *entry->name == '#' ? " \\#" : " \\");
    if (!*cell)
        memcpy(cell, "\"\"", sizeof "\"\"");
    row->length += strlen(cell) + 1;
}

void row_add_shape(struct row *row, const struct tensor *tensor)
{
    row_add(row, "%s", shape_to_text(tensor->dims, tensor->rank).text);
}

const char *entry_type_name(const struct entry *entry)
{
    return is_decoded(entry) ? entry->origin->scheme : dtypes[entry->tensor->dtype].name;
}

static size_t width_of(const char *text)
{
    size_t characters = 0;
    for (; *text; text++)
        characters += (*text & 0xC0) != 0x80;
    return characters;
}

static void fill_line(const struct table *table, size_t line, struct row *row)
{
    row->count = row->length = 0;
    if (line)
        table->fill(table->subject, line - 1, row);
    for (size_t i = 0; !line && i < MAX_COLUMNS && table->columns[i].heading; i++)
        row->cells[row->count++] = table->columns[i].heading;
}

bool table_measure(struct table *table)
{
    bool any = false;
    for (size_t line = 0; line <= table->rows; line++) {
        struct row row;
        fill_line(table, line, &row);
        any |= line && row.count;
        for (size_t i = 0; i < row.count; i++)
            table->columns[i].width =
                max_u64(table->columns[i].width, min_u64(width_of(row.cells[i]), MAX_COLUMN_WIDTH));
    }
    return any;
}

static char *put_spaces(char *out, size_t count)
{
    return (char *)memset(out, ' ', count) + count;
}

size_t table_line(const struct table *table, size_t line, char *out)
{
    struct row row;
    fill_line(table, line, &row);
    char *end = out;
    for (size_t i = 0; i < row.count; i++) {
        const struct column *column = &table->columns[i];
        const size_t padding = column->width - min_u64(column->width, width_of(row.cells[i]));
        end = stpcpy(put_spaces(end, column->to_right ? padding : 0), row.cells[i]);
        end = i + 1 < row.count ? put_spaces(end, (column->to_right ? 0 : padding) + 2) : stpcpy(end, "\n");
    }
    return end - out;
}
