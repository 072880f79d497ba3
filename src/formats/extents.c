#include "formats/extents.h"

bool extents_add(struct extents *extents, struct extent extent, struct error *err)
{
    return extent.begin == extent.end || ARRAY_PUSH(&extents->list, err, extent);
}

static int compare_extents(const void *a, const void *b)
{
    const uint64_t left = ((const struct extent *)a)->begin, right = ((const struct extent *)b)->begin;
    return (left > right) - (left < right);
}

bool extents_refuse_overlaps(struct extents *extents, struct error *err)
{
    struct extent *items = extents->list.items;
    if (!items)
        return true;
    qsort(items, extents->list.count, sizeof *items, compare_extents);
    for (size_t i = 1; i < extents->list.count; i++)
        if (items[i].begin < items[i - 1].end)
            return fail(err, ERR_CORRUPT, "two tensors overlap at data offset %zu; the header is damaged",
                        items[i].begin);
    return true;
}
