#include "analysis/diff.h"

static const struct entry *counterpart(const struct catalog *catalog, const struct entry *entry)
{
    return catalog_find(catalog, entry->name, entry->name_length, entry->flags & (IN_VIEWS | BESIDE_WEIGHT));
}

static bool same_shape(const struct tensor *a, const struct tensor *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

static bool add_pair(struct diff *diff, const struct entry *a, const struct entry *b, struct error *err)
{
    const enum verdict verdict = !a                                 ? ONLY_IN_B
                                 : !b                               ? ONLY_IN_A
                                 : same_shape(a->tensor, b->tensor) ? SAME
                                                                    : RESHAPED;
    if (verdict == SAME)
        diff->bytes += tensor_bytes(a->tensor) + tensor_bytes(b->tensor);
    return ARRAY_PUSH(&diff->pairs, err, (struct pair){a, b, .verdict = verdict});
}

bool diff_match(const struct catalog *a, const struct catalog *b, struct diff *out, struct error *err)
{
    *out = (struct diff){.a = a, .b = b};
    for (size_t i = 0; i < a->entries.count; i++) {
        const struct entry *entry = &a->entries.items[i];
        const struct entry *other = counterpart(b, entry);
        /* A weight stands for its parts. Those that it does not show count if both sides have them. */
        if ((other || entry->flags & IN_VIEWS) && !add_pair(out, entry, other, err))
            return false;
    }
    for (size_t i = 0; i < b->entries.count; i++) {
        const struct entry *entry = &b->entries.items[i];
        if (entry->flags & IN_VIEWS && !counterpart(a, entry) && !add_pair(out, NULL, entry, err))
            return false;
    }
    return true;
}

struct work {
    struct pair *pairs;
    struct tolerance tolerance;
    const struct meter *meter;
};

static bool compare_pair(void *context, size_t index, struct error *err)
{
    const struct work *work = context;
    struct pair *pair = &work->pairs[index];
    if (pair->verdict != SAME)
        return true;
    const bool ok = compare_tensors(pair->a->tensor, pair->b->tensor, work->tolerance, work->meter,
                                    &pair->comparison, err);
    pair->verdict = !ok ? DAMAGED : pair->comparison.changed ? CHANGED : SAME;
    return ok || keep_damage(&pair->damage, err);
}

#define ASCENDING(x, y) (((x) > (y)) - ((x) < (y)))

static int worst_first(const void *left, const void *right)
{
    const struct pair *x = left, *y = right;
    int order = ASCENDING(x->verdict, y->verdict);
    order = order ? order : ASCENDING(y->comparison.non_finite, x->comparison.non_finite);
    order = order ? order : ASCENDING(y->comparison.rel_l2, x->comparison.rel_l2);
    order = order ? order : ASCENDING(y->comparison.max_abs, x->comparison.max_abs);
    return order ? order : x->a ? ASCENDING(x->a, y->a) : ASCENDING(x->b, y->b);
}

bool diff_compare(struct diff *diff, struct tolerance tolerance, const struct meter *meter, struct error *err)
{
    if (!for_each_tensor(diff->pairs.count, compare_pair, &(struct work){diff->pairs.items, tolerance, meter},
                         err))
        return false;
    for (size_t i = 0; i < diff->pairs.count; i++)
        diff->counts[diff->pairs.items[i].verdict]++;
    if (diff->pairs.count)
        qsort(diff->pairs.items, diff->pairs.count, sizeof *diff->pairs.items, worst_first);
    return true;
}

bool diff_is_empty(const struct diff *diff)
{
    return diff->counts[SAME] == diff->pairs.count && !diff->a->skipped.count && !diff->b->skipped.count;
}

void diff_free(struct diff *diff)
{
    for (size_t i = 0; i < diff->pairs.count; i++)
        free(diff->pairs.items[i].damage);
    free(diff->pairs.items);
}
