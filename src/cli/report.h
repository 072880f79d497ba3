/* What check and diff print with. A failed write shows when main() flushes standard output. */
#pragma once

#include "analysis/sweep.h"
#include "base/json.h"
#include "cli/progress.h"
#include "views/table.h"

/* Starts the bar, and gives the meter that moves it. */
struct meter start_meter(struct progress *progress, uint64_t total_bytes);

/* Prints nothing without a row. */
void print_table(struct table *table);
/* "LABEL: NAME: TEXT", escaped. Either of those may be NULL. */
void print_note(const char *label, const char *name, const char *text);
void print_skipped(const char *label, const struct catalog *catalog);

/* Ends a line of totals with ", COUNT WHAT" for the counts that are not zero. */
struct total {
    size_t count;
    const char *what;
};
void print_totals(const struct total *totals, size_t count);

/* One JSON object, printed as it is made, with each item of a list on a line. Start from {0}. Values are
 * taken over, and NULL stands for one that could not be allocated. */
struct json_report {
    size_t members, items;
    bool in_list, failed;
};

void report_member(struct json_report *report, const char *key, json_t *value);
void report_list(struct json_report *report, const char *key);
void report_item(struct json_report *report, json_t *value);
void report_skipped(struct json_report *report, const char *key, const struct catalog *catalog);
bool report_end(struct json_report *report, struct error *err);
