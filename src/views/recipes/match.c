#include "views/recipes/match.h"

#include "tensor/order.h"
#include "views/recipes/nearest.h"

/* In bytes compared: a few seconds. A name that matches is compared again as it is sorted. */
#define MAX_MATCH_WORK (2 * GIB)
enum { WORK_PER_NAME = 32, SORTING_FACTOR = 8 };

struct pattern {
    const char *text;
    size_t length;
    size_t head, tail; /* the lengths before the first star and after the last; all is head without one */
};

static struct pattern pattern_of(const char *text, size_t length)
{
    const char *first = memchr(text, '*', length), *last = memrchr(text, '*', length);
    return first ? (struct pattern){text, length, first - text, text + length - last - 1}
                 : (struct pattern){text, length, length, 0};
}

/* Taking each piece between stars at its first place never loses a match, so nothing is tried twice. */
static bool matches(const struct pattern *pattern, const char *name, size_t length)
{
    if (length < pattern->head + pattern->tail || memcmp(name, pattern->text, pattern->head) != 0)
        return false;
    if (pattern->head == pattern->length)
        return length == pattern->length;
    const char *at = name + pattern->head, *end = name + length - pattern->tail;
    const char *last_star = pattern->text + pattern->length - pattern->tail - 1;
    if (memcmp(end, last_star + 1, pattern->tail) != 0)
        return false;
    for (const char *star = pattern->text + pattern->head; star < last_star;) {
        const char *piece = star + 1;
        star = memchr(piece, '*', last_star + 1 - piece);
        if (!(at = memmem(at, end - at, piece, star - piece)))
            return false;
        at += star - piece;
    }
    return true;
}

static bool spend(struct recipes *recipes, size_t work, struct error *err)
{
    return (recipes->match_work += work) <= MAX_MATCH_WORK ||
           fail(err, ERR_UNSUPPORTED,
                "the patterns compare more than the limit of %zu GiB of names; put more of each name before "
                "its first *",
                MAX_MATCH_WORK / GIB);
}

static bool refuse_skipped(struct recipes *recipes, const struct pattern *pattern, struct error *err)
{
    const struct catalog *catalog = &recipes->checkpoint->catalog;
    for (size_t i = 0; i < catalog->skipped.count; i++) {
        const struct skipped *skipped = &catalog->skipped.items[i];
        const size_t length = strlen(skipped->name);
        if (!spend(recipes, length + pattern->length, err))
            return false;
        if (matches(pattern, skipped->name, length))
            return fail(err, ERR_USAGE, "tensor " QUOTED " is skipped: %s", skipped->name, skipped->reason);
    }
    return true;
}

static bool collect(struct recipes *recipes, const struct pattern *pattern, unsigned flags,
                    struct matches *out, struct error *err)
{
    const struct catalog *catalog = &recipes->checkpoint->catalog;
    const struct entry *exact = catalog_find(catalog, pattern->text, pattern->length, flags);
    if (exact)
        return ARRAY_PUSH(&out->list, err, exact);
    const struct order candidates = order_names_from(catalog, pattern->text, pattern->head);
    for (size_t i = 0; pattern->head < pattern->length && i < candidates.count; i++) {
        const struct entry *entry = &catalog->entries.items[candidates.indices[i]];
        const bool taken = entry->flags & flags && matches(pattern, entry->name, entry->name_length);
        const size_t work =
            WORK_PER_NAME + pattern->length + (size_t)entry->name_length * (taken ? SORTING_FACTOR : 1);
        if (!spend(recipes, work, err) || (taken && !ARRAY_PUSH(&out->list, err, entry)))
            return false;
    }
    return true;
}

static int compare_naturally(const void *a, const void *b)
{
    const struct entry *left = *(const struct entry *const *)a, *right = *(const struct entry *const *)b;
    const int order = strverscmp(left->name, right->name);
    return order ? order : (left > right) - (left < right);
}

static bool refuse_unmatched(const struct catalog *catalog, const struct pattern *pattern, struct error *err)
{
    struct nearest nearest = nearest_to(pattern->text);
    for (const struct entry *entry = catalog->entries.items;
         entry < catalog->entries.items + catalog->entries.count; entry++)
        if (entry->flags & IN_VIEWS)
            nearest_offer(&nearest, entry->name);
    return fail(err, ERR_USAGE, "no tensor %s " QUOTED "%s%s",
                pattern->head < pattern->length ? "matches" : "is named", pattern->text,
                nearest.best[0].name ? "; the nearest are: " : "", nearest_names(&nearest).text);
}

bool match_tensors(struct recipes *recipes, const char *pattern, size_t length, struct matches *out,
                   struct error *err)
{
    const struct pattern parsed = pattern_of(pattern, length);
    const size_t known = out->list.count;
    if (!refuse_skipped(recipes, &parsed, err) || !collect(recipes, &parsed, IN_VIEWS, out, err) ||
        (out->list.count == known && !collect(recipes, &parsed, IN_STORED, out, err)))
        return false;
    if (out->list.count == known)
        return refuse_unmatched(&recipes->checkpoint->catalog, &parsed, err);
    qsort(out->list.items + known, out->list.count - known, sizeof(struct entry *), compare_naturally);
    return true;
}
