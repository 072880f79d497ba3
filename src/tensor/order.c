#include "tensor/order.h"

struct sorting {
    const struct entry *entries;
    enum order_key key;
};

static const char *key_of(const struct entry *entry, enum order_key key, size_t *length)
{
    *length = key == BY_NAME ? entry->name_length : strlen(entry->path);
    return key == BY_NAME ? entry->name : entry->path;
}

static int compare_key(const struct entry *entry, enum order_key key, const char *text, size_t length)
{
    size_t own_length;
    const char *own = key_of(entry, key, &own_length);
    const int order = memcmp(own, text, min_u64(own_length, length));
    return order ? order : (own_length > length) - (own_length < length);
}

static int compare_indices(const void *a, const void *b, void *context)
{
    const struct sorting *sorting = context;
    const uint32_t left = get_u32(a), right = get_u32(b);
    size_t length;
    const char *text = key_of(&sorting->entries[right], sorting->key, &length);
    const int order = compare_key(&sorting->entries[left], sorting->key, text, length);
    return order ? order : (left > right) - (left < right);
}

bool order_sort(struct order *order, const struct catalog *catalog, enum order_key key, struct error *err)
{
    uint32_t *indices = allocate(catalog->entries.count, sizeof *indices, err);
    if (!indices)
        return false;
    free(order->indices);
    *order = (struct order){indices, catalog->entries.count};
    for (size_t i = 0; i < order->count; i++)
        indices[i] = i;
    qsort_r(indices, order->count, sizeof *indices, compare_indices,
            &(struct sorting){catalog->entries.items, key});
    return true;
}

struct entry *order_find(const struct order *order, const struct catalog *catalog, enum order_key key,
                         const char *text, size_t length, unsigned flags)
{
    size_t low = 0, high = order->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (compare_key(&catalog->entries.items[order->indices[middle]], key, text, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < order->count; low++) {
        struct entry *entry = &catalog->entries.items[order->indices[low]];
        if (compare_key(entry, key, text, length) != 0)
            break;
        if (entry->flags & flags)
            return entry;
    }
    return NULL;
}

/* The number of names that sort before `prefix`, and with `inclusive` those that start with it too. */
static size_t names_before(const struct catalog *catalog, const char *prefix, size_t length, bool inclusive)
{
    size_t low = 0, high = catalog->by_name.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        struct entry start = catalog->entries.items[catalog->by_name.indices[middle]];
        start.name_length = min_u64(start.name_length, length);
        if (compare_key(&start, BY_NAME, prefix, length) < inclusive)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct order order_names_from(const struct catalog *catalog, const char *prefix, size_t length)
{
    const size_t first = names_before(catalog, prefix, length, false);
    return (struct order){catalog->by_name.indices + first,
                          names_before(catalog, prefix, length, true) - first};
}
