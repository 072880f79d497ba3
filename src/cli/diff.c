#include "analysis/diff.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "views/index.h"

static void fill_row(const void *subject, size_t index, struct row *row)
{
    const struct pair *pair = &((const struct diff *)subject)->pairs.items[index];
    if (pair->verdict != CHANGED)
        return;
    row_add_name(row, pair->a);
    row_add(row, "%s", entry_type_name(pair->a));
    row_add(row, "%s", entry_type_name(pair->b));
    row_add(row, "%zu", pair->a->tensor->elems);
    row_add(row, "%zu", pair->comparison.changed);
    row_add(row, "%zu", pair->comparison.non_finite);
    row_add(row, "%.3e", pair->comparison.max_abs);
    row_add(row, "%.3e", pair->comparison.rel_l2);
}

static void print_uncompared(const struct pair *pair)
{
    if (pair->verdict == RESHAPED) {
        const struct tensor *a = pair->a->tensor, *b = pair->b->tensor;
        char shapes[2 * sizeof(struct shape_text) + 16];
        sprintf(shapes, "%s in A, %s in B", shape_to_text(a->dims, a->rank).text,
                shape_to_text(b->dims, b->rank).text);
        print_note("reshaped", pair->a->name, shapes);
    } else if (pair->verdict == ONLY_IN_A) {
        print_note("only in A", pair->a->name, NULL);
    } else if (pair->verdict == ONLY_IN_B) {
        print_note("only in B", pair->b->name, NULL);
    } else if (pair->verdict == DAMAGED) {
        print_note("damaged", pair->a->name, pair->damage);
    }
}

static void print_text(const struct diff *diff)
{
    print_table(&(struct table){{{.heading = "NAME"},
                                 {.heading = "A"},
                                 {.heading = "B"},
                                 {"ELEMENTS", .to_right = true},
                                 {"CHANGED", .to_right = true},
                                 {"NAN_INF", .to_right = true},
                                 {"MAX_ABS", .to_right = true},
                                 {"REL_L2", .to_right = true}},
                                fill_row,
                                diff,
                                diff->pairs.count});
    for (size_t i = 0; i < diff->pairs.count; i++)
        print_uncompared(&diff->pairs.items[i]);
    print_skipped("skipped in A", diff->a);
    print_skipped("skipped in B", diff->b);
    const struct total totals[] = {
        {diff->counts[CHANGED], "changed"},     {diff->counts[RESHAPED], "reshaped"},
        {diff->counts[ONLY_IN_A], "only in A"}, {diff->counts[ONLY_IN_B], "only in B"},
        {diff->counts[DAMAGED], "damaged"},     {diff->a->skipped.count + diff->b->skipped.count, "skipped"},
    };
    printf("# %s: %zu tensor%s equal", diff_is_empty(diff) ? "same" : "DIFFERENT", diff->counts[SAME],
           diff->counts[SAME] == 1 ? "" : "s");
    print_totals(totals, COUNT_OF(totals));
}

static json_t *pair_to_json(const struct pair *pair)
{
    const struct entry *a = pair->a, *b = pair->b;
    const struct comparison *found = &pair->comparison;
    switch (pair->verdict) {
    case CHANGED:
        return json_pack("{so ss ss so sI sI so so}", "name", name_to_json(a), "dtype_a", entry_type_name(a),
                         "dtype_b", entry_type_name(b), "shape", shape_to_json(a->tensor), "changed",
                         (json_int_t)found->changed, "nan_inf", (json_int_t)found->non_finite, "max_abs",
                         real_to_json(found->max_abs), "rel_l2", real_to_json(found->rel_l2));
    case RESHAPED:
        return json_pack("{so so so}", "name", name_to_json(a), "shape_a", shape_to_json(a->tensor),
                         "shape_b", shape_to_json(b->tensor));
    case DAMAGED:
        return json_pack("{so so}", "name", name_to_json(a), "reason", string_to_json(pair->damage));
    default: return name_to_json(a ? a : b);
    }
}

static bool print_json(const struct diff *diff, struct error *err)
{
    static const char *const keys[SAME] = {[CHANGED] = "changed",
                                           [RESHAPED] = "reshaped",
                                           [ONLY_IN_A] = "only_in_a",
                                           [ONLY_IN_B] = "only_in_b",
                                           [DAMAGED] = "damaged"};
    struct json_report report = {0};
    report_member(&report, "same", json_boolean(diff_is_empty(diff)));
    report_member(&report, "equal", json_integer((json_int_t)diff->counts[SAME]));
    size_t next = 0;
    for (enum verdict verdict = 0; verdict < SAME; verdict++) {
        report_list(&report, keys[verdict]);
        for (size_t i = 0; i < diff->counts[verdict]; i++)
            report_item(&report, pair_to_json(&diff->pairs.items[next++]));
    }
    report_skipped(&report, "skipped_in_a", diff->a);
    report_skipped(&report, "skipped_in_b", diff->b);
    return report_end(&report, err);
}

static bool compare_and_print(struct diff *diff, const struct arguments *arguments, struct error *err)
{
    struct progress progress;
    const struct meter meter = start_meter(&progress, diff->bytes);
    const bool ok = diff_compare(diff, arguments->tolerance, &meter, err);
    progress_end(&progress);
    if (ok && arguments->flags & FLAG_JSON)
        return print_json(diff, err);
    if (ok)
        print_text(diff);
    return ok;
}

enum exit_status run_diff(const struct tree *tree, const struct arguments *arguments, struct error *err)
{
    struct checkpoint *b = checkpoint_open(arguments->operands[1], &arguments->second_checkpoint, err);
    struct diff diff = {0};
    const bool ok = b && diff_match(&tree->checkpoint->catalog, &b->catalog, &diff, err) &&
                    compare_and_print(&diff, arguments, err);
    const enum exit_status status = ok && !diff_is_empty(&diff) ? EXIT_FOUND : done_if(ok);
    diff_free(&diff);
    checkpoint_close(b);
    return status;
}
