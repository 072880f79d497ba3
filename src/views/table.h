/* Aligned columns that awk can split. Rows are not stored: they are filled once to measure and again to
 * print. */
#pragma once

#include "base/text.h"
#include "tensor/catalog.h"

/* One long name must not push every line's columns off the screen. */
enum { MAX_COLUMNS = 8, MAX_COLUMN_WIDTH = 80 };

/* Room for a name, two shapes and some numbers, or for those with their padding. */
#define ROW_BYTES (ESCAPED_SIZE((size_t)MAX_NAME_BYTES) + 2 * sizeof(struct shape_text) + 2 * KIB)

struct row {
    size_t count, length;
    const char *cells[MAX_COLUMNS];
    char text[ROW_BYTES];
};

/* A cell is never empty and has no spaces. */
void row_add(struct row *row, const char *format, ...) PRINTF_LIKE(2);
/* Escaped, so that it is one word, harmless to a terminal, and not taken for a line of totals. */
void row_add_name(struct row *row, const struct entry *entry);
void row_add_shape(struct row *row, const struct tensor *tensor);

/* The dtype's name, or the scheme of a decoded weight. */
const char *entry_type_name(const struct entry *entry);

struct table {
    struct column {
        const char *heading; /* NULL after the last */
        bool to_right;
        size_t width;
    } columns[MAX_COLUMNS];
    /* Adds every cell, or none to leave the row out. */
    void (*fill)(const void *subject, size_t index, struct row *row);
    const void *subject;
    size_t rows;
};

/* Sets the widths. False if every row is left out. */
bool table_measure(struct table *table);
/* Line 0 has the headings, and line n row n - 1. `out` has room for ROW_BYTES. Returns the length. */
size_t table_line(const struct table *table, size_t line, char *out);
