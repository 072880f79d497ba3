#include "cli/report.h"

#include "views/index.h"

static void add_progress(void *progress, uint64_t bytes)
{
    progress_add(progress, bytes);
}

struct meter start_meter(struct progress *progress, uint64_t total_bytes)
{
    progress_start(progress, total_bytes);
    return (struct meter){add_progress, progress};
}

void print_table(struct table *table)
{
    char text[ROW_BYTES];
    if (table_measure(table))
        for (size_t line = 0; line <= table->rows; line++)
            fwrite(text, 1, table_line(table, line, text), stdout);
}

static void print_field(const char *text)
{
    char escaped[ESCAPED_SIZE(MAX_NAME_BYTES)];
    if (!text)
        return;
    escape_text(escaped, text, strnlen(text, MAX_NAME_BYTES), "");
    printf(": %s", escaped);
}

void print_note(const char *label, const char *name, const char *text)
{
    printf("# %s", label);
    print_field(name);
    print_field(text);
    putchar('\n');
}

void print_skipped(const char *label, const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->skipped.count; i++)
        print_note(label, catalog->skipped.items[i].name, catalog->skipped.items[i].reason);
}

void print_totals(const struct total *totals, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (totals[i].count)
            printf(", %zu %s", totals[i].count, totals[i].what);
    putchar('\n');
}

static void print_value(struct json_report *report, json_t *value)
{
    char *text = value ? dump_json(value, 0) : NULL;
    report->failed |= !text;
    fputs(text ? text : "null", stdout);
    free(text);
    json_decref(value);
}

static void end_list(struct json_report *report)
{
    if (report->in_list)
        fputs(report->items ? "\n  ]" : "]", stdout);
    report->in_list = false;
    report->items = 0;
}

static void print_key(struct json_report *report, const char *key)
{
    end_list(report);
    printf("%s\n  \"%s\": ", report->members++ ? "," : "{", key);
}

void report_member(struct json_report *report, const char *key, json_t *value)
{
    print_key(report, key);
    print_value(report, value);
}

void report_list(struct json_report *report, const char *key)
{
    print_key(report, key);
    putchar('[');
    report->in_list = true;
}

void report_item(struct json_report *report, json_t *value)
{
    fputs(report->items++ ? ",\n    " : "\n    ", stdout);
    print_value(report, value);
}

void report_skipped(struct json_report *report, const char *key, const struct catalog *catalog)
{
    report_list(report, key);
    for (size_t i = 0; i < catalog->skipped.count; i++)
        report_item(report, skipped_to_json(&catalog->skipped.items[i]));
}

bool report_end(struct json_report *report, struct error *err)
{
    end_list(report);
    puts("\n}");
    return !report->failed || fail_memory(err);
}
