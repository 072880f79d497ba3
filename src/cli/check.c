#include "analysis/audit.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "views/index.h"

enum { VALUE_KINDS = 3 };

struct sighting {
    const char *kind;
    uint64_t count;
    struct shape first; /* coordinates */
};

static struct sighting sighting_of(const struct audit *audit, size_t index, size_t kind)
{
    static const char *const kinds[VALUE_KINDS] = {"nan", "inf", "f16_overflow"};
    const struct tensor *tensor = audit->checkpoint->catalog.entries.items[index].tensor;
    const struct survey *survey = &audit->findings[index].survey;
    const uint64_t counts[VALUE_KINDS] = {survey->census.nan, survey->census.inf,
                                          survey->census.f16_overflow};
    const uint64_t firsts[VALUE_KINDS] = {survey->first_nan, survey->first_inf, survey->first_f16_overflow};
    struct sighting sighting = {kinds[kind], counts[kind], {.rank = counts[kind] ? tensor->rank : 0}};
    uint64_t rest = firsts[kind];
    for (size_t axis = sighting.first.rank; axis-- > 0; rest /= tensor->dims[axis])
        sighting.first.dims[axis] = rest % tensor->dims[axis];
    return sighting;
}

static void fill_row(const void *subject, size_t index, struct row *row)
{
    const struct audit *audit = subject;
    const struct entry *entry = &audit->checkpoint->catalog.entries.items[index / VALUE_KINDS];
    const struct sighting sighting = sighting_of(audit, index / VALUE_KINDS, index % VALUE_KINDS);
    if (!sighting.count)
        return;
    row_add_name(row, entry);
    row_add(row, "%s", entry_type_name(entry));
    row_add_shape(row, entry->tensor);
    row_add(row, "%s", sighting.kind);
    row_add(row, "%zu", sighting.count);
    row_add(row, "%s", shape_to_text(sighting.first.dims, sighting.first.rank).text);
}

static void print_text(const struct audit *audit)
{
    const struct checkpoint *checkpoint = audit->checkpoint;
    const size_t tensors = checkpoint->catalog.entries.count;
    print_table(&(struct table){{{.heading = "NAME"},
                                 {.heading = "DTYPE"},
                                 {.heading = "SHAPE"},
                                 {.heading = "FOUND"},
                                 {"COUNT", .to_right = true},
                                 {.heading = "FIRST"}},
                                fill_row,
                                audit,
                                tensors * VALUE_KINDS});
    for (size_t i = 0; i < tensors; i++)
        if (audit->findings[i].damage)
            print_note("damaged", checkpoint->catalog.entries.items[i].name, audit->findings[i].damage);
    for (size_t i = 0; i < checkpoint->sources.list.count; i++)
        if (audit->file_damage[i])
            print_note("damaged", NULL, audit->file_damage[i]);
    print_skipped("skipped", &checkpoint->catalog);
    for (size_t i = 0; i < audit->unread.paths.count; i++)
        print_note("not read", audit->unread.paths.items[i], NULL);
    const struct total totals[] = {
        {audit->with_nan, "with NaN"},
        {audit->with_inf, "with Inf"},
        {audit->with_f16_overflow, "too large for f16"},
        {audit->damaged, "damaged"},
        {checkpoint->catalog.skipped.count, "more skipped"},
        {audit->damaged_files, audit->damaged_files == 1 ? "damaged file" : "damaged files"},
    };
    printf("# %s: %zu tensor%s read", audit_passed(audit) ? "ok" : "FAILED", tensors,
           tensors == 1 ? "" : "s");
    print_totals(totals, COUNT_OF(totals));
}

static json_t *first_to_json(const struct sighting *sighting)
{
    const struct tensor coordinates = {.dims = sighting->first.dims, .rank = sighting->first.rank};
    return sighting->count ? shape_to_json(&coordinates) : json_null();
}

static void report_values(struct json_report *report, const struct audit *audit, size_t index)
{
    const struct census *census = &audit->findings[index].survey.census;
    if (!census->nan && !census->inf && !census->f16_overflow)
        return;
    const struct entry *entry = &audit->checkpoint->catalog.entries.items[index];
    json_t *item = json_pack("{so ss so}", "name", name_to_json(entry), "dtype", entry_type_name(entry),
                             "shape", shape_to_json(entry->tensor));
    for (size_t kind = 0; kind < VALUE_KINDS; kind++) {
        const struct sighting sighting = sighting_of(audit, index, kind);
        report->failed |=
            json_object_update_new(item, json_pack("{sI s+o}", sighting.kind, (json_int_t)sighting.count,
                                                   "first_", sighting.kind, first_to_json(&sighting))) != 0;
    }
    report_item(report, item);
}

static void report_damage(struct json_report *report, const char *key, json_t *subject, const char *reason)
{
    report_item(report, json_pack("{so so}", key, subject, "reason", string_to_json(reason)));
}

static bool print_json(const struct audit *audit, struct error *err)
{
    const struct checkpoint *checkpoint = audit->checkpoint;
    const size_t tensors = checkpoint->catalog.entries.count;
    struct json_report report = {0};
    report_member(&report, "ok", json_boolean(audit_passed(audit)));
    report_member(&report, "checked", json_integer((json_int_t)tensors));
    report_list(&report, "tensors");
    for (size_t i = 0; i < tensors; i++)
        report_values(&report, audit, i);
    report_list(&report, "damaged");
    for (size_t i = 0; i < tensors; i++)
        if (audit->findings[i].damage)
            report_damage(&report, "name", name_to_json(&checkpoint->catalog.entries.items[i]),
                          audit->findings[i].damage);
    for (size_t i = 0; i < checkpoint->sources.list.count; i++)
        if (audit->file_damage[i])
            report_damage(&report, "file", string_to_json(checkpoint->sources.list.items[i]->path),
                          audit->file_damage[i]);
    report_skipped(&report, "skipped", &checkpoint->catalog);
    report_list(&report, "unread");
    for (size_t i = 0; i < audit->unread.paths.count; i++)
        report_item(&report, string_to_json(audit->unread.paths.items[i]));
    return report_end(&report, err);
}

enum exit_status run_check(const struct tree *tree, const struct arguments *arguments, struct error *err)
{
    struct progress progress;
    const struct meter meter = start_meter(&progress, audit_bytes(tree->checkpoint));
    struct audit audit;
    bool ok = audit_run(tree->checkpoint, &meter, &audit, err);
    progress_end(&progress);
    if (ok && arguments->flags & FLAG_JSON)
        ok = print_json(&audit, err);
    else if (ok)
        print_text(&audit);
    const enum exit_status status = ok && !audit_passed(&audit) ? EXIT_FOUND : done_if(ok);
    audit_free(&audit);
    return status;
}
