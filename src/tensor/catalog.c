#include "tensor/catalog.h"

#include "tensor/order.h"

/* Names can repeat one long prefix that a pickle holds once, so their sum needs a limit of its own. */
#define MAX_TOTAL_NAME_BYTES (256 * MIB)

static bool count_name(struct catalog *catalog, const char *name, size_t length, struct error *err)
{
    if (length > MAX_NAME_BYTES)
        return fail(err, ERR_UNSUPPORTED, "the name " QUOTED " is longer than the limit of %d bytes", name,
                    MAX_NAME_BYTES);
    catalog->name_bytes += length;
    return catalog->name_bytes <= MAX_TOTAL_NAME_BYTES ||
           fail(err, ERR_UNSUPPORTED, "the tensors' names come to more than the limit of %zu MiB",
                MAX_TOTAL_NAME_BYTES / MIB);
}

static bool has_room(const struct catalog *catalog, struct error *err)
{
    return catalog->entries.count + catalog->skipped.count < MAX_TENSORS ||
           fail(err, ERR_UNSUPPORTED, "more tensors than the limit of %d", MAX_TENSORS);
}

bool catalog_add(struct catalog *catalog, struct entry entry, struct error *err)
{
    entry.name = arena_copy(catalog->arena, entry.name, min_u64(entry.name_length, MAX_NAME_BYTES), err);
    return entry.name && count_name(catalog, entry.name, entry.name_length, err) &&
           (entry.origin || has_room(catalog, err)) && ARRAY_PUSH(&catalog->entries, err, entry);
}

bool catalog_skip(struct catalog *catalog, const char *name, const char *reason, struct error *err)
{
    struct skipped skipped;
    return count_name(catalog, name, strlen(name), err) && has_room(catalog, err) &&
           (skipped.name = arena_copy(catalog->arena, name, strlen(name), err)) &&
           (skipped.reason = arena_copy(catalog->arena, reason, strlen(reason), err)) &&
           ARRAY_PUSH(&catalog->skipped, err, skipped);
}

struct origin *origin_new(struct arena *arena, const char *scheme, size_t part_count, struct error *err)
{
    struct origin *origin =
        arena_allocate(arena, 1, sizeof *origin + part_count * sizeof *origin->parts, err);
    if (origin) {
        origin->scheme = scheme;
        origin->part_count = part_count;
    }
    return origin;
}

bool catalog_sort_names(struct catalog *catalog, struct error *err)
{
    if (!order_sort(&catalog->by_name, catalog, BY_NAME, err))
        return false;
    for (size_t i = 0; i < catalog->by_name.count; i++) {
        const struct entry *entry = &catalog->entries.items[catalog->by_name.indices[i]];
        /* A part and its weight share a name, so a twin can stand two places back. */
        for (size_t back = 1; back <= min_u64(i, 2); back++) {
            const struct entry *other = &catalog->entries.items[catalog->by_name.indices[i - back]];
            if (other->flags & entry->flags & (IN_STORED | IN_VIEWS) &&
                other->name_length == entry->name_length &&
                memcmp(other->name, entry->name, entry->name_length) == 0)
                return fail(err, ERR_CORRUPT, "two tensors have the name " QUOTED, entry->name);
        }
    }
    return true;
}

struct entry *catalog_find(const struct catalog *catalog, const char *name, size_t name_length,
                           unsigned flags)
{
    return order_find(&catalog->by_name, catalog, BY_NAME, name, name_length, flags);
}

const struct entry *catalog_find_path(const struct catalog *catalog, const char *path, size_t length,
                                      unsigned flags)
{
    return order_find(&catalog->by_path, catalog, BY_PATH, path, length, flags);
}

void catalog_free(struct catalog *catalog)
{
    free(catalog->entries.items);
    free(catalog->skipped.items);
    free(catalog->by_name.indices);
    free(catalog->by_path.indices);
}
