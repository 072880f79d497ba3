/* Gives each entry a file name that is valid on Linux and Windows alike. */
#include <stdio.h>

#include "base/text.h"
#include "tensor/order.h"

/* Leaves room for a view's extension within the usual 255. */
enum { MAX_PATH_BYTES = 240 };

static size_t clean(const struct entry *entry, char *path)
{
    const char *name = entry->name, *end = name + entry->name_length;
    while (name < end && *name && strchr("./ ", *name))
        name++;
    while (name < end && end[-1] && strchr("./ ", end[-1]))
        end--;
    char *out = path;
    for (const char *start = name; name < end; start = name) {
        const int32_t character = next_character(&name, end);
        if (character == '/')
            *out++ = '.';
        else if (!suits_file_name(character))
            *out++ = '_';
        else
            out = mempcpy(out, start, name - start);
    }
    return out - path;
}

static bool assign_clean_path(struct arena *arena, struct entry *entry, struct error *err)
{
    char path[MAX_NAME_BYTES];
    const size_t length = clean(entry, path);
    const bool unchanged = length == entry->name_length && memcmp(path, entry->name, length) == 0;
    entry->path = unchanged ? entry->name : arena_copy(arena, path, length, err);
    return entry->path;
}

/* Marks the entries that must give up their clean path. Of those that share one, an unchanged name keeps it,
 * or else the first; a part and its weight are never in one folder, so both may. */
static size_t mark_losers(const struct catalog *catalog, bool *loses)
{
    const uint32_t *sorted = catalog->by_path.indices;
    const struct entry *entries = catalog->entries.items;
    size_t losers = 0;
    for (size_t start = 0, end; start < catalog->by_path.count; start = end) {
        const char *path = entries[sorted[start]].path;
        for (end = start + 1; end < catalog->by_path.count && strcmp(entries[sorted[end]].path, path) == 0;)
            end++;
        unsigned taken = *path && strlen(path) <= MAX_PATH_BYTES ? 0 : IN_STORED | IN_VIEWS;
        for (int changed = 0; changed <= 1; changed++) {
            for (size_t i = start; i < end; i++) {
                const struct entry *entry = &entries[sorted[i]];
                if ((entry->path != entry->name) != changed)
                    continue;
                losers += loses[sorted[i]] = taken & entry->flags;
                taken |= entry->flags & (IN_STORED | IN_VIEWS);
            }
        }
    }
    return losers;
}

/* Paths that end in different numbers differ, so only a name that already looks numbered can be in the way.
 */
static const char *numbered_path(const struct catalog *catalog, size_t index, struct error *err)
{
    const char *clean_path = catalog->entries.items[index].path;
    char path[MAX_PATH_BYTES + 1], suffix[48];
    for (size_t attempt = 0;; attempt++) {
        const size_t suffix_length =
            attempt ? sprintf(suffix, "~%zu~%zu", attempt, index) : sprintf(suffix, "~%zu", index);
        size_t kept = strnlen(clean_path, MAX_PATH_BYTES - suffix_length);
        while ((clean_path[kept] & 0xC0) == 0x80)
            kept--;
        memcpy(mempcpy(path, clean_path, kept), suffix, suffix_length);
        if (!catalog_find_path(catalog, path, kept + suffix_length, IN_STORED | IN_VIEWS))
            return arena_copy(catalog->arena, path, kept + suffix_length, err);
    }
}

static bool number_losers(struct catalog *catalog, const bool *loses, struct error *err)
{
    /* Kept aside until all are made, since the search needs the clean paths in their order. */
    const char **paths = allocate(catalog->entries.count, sizeof *paths, err);
    bool ok = paths;
    for (size_t i = 0; ok && i < catalog->entries.count; i++)
        ok = (paths[i] = loses[i] ? numbered_path(catalog, i, err) : catalog->entries.items[i].path);
    for (size_t i = 0; ok && i < catalog->entries.count; i++)
        catalog->entries.items[i].path = paths[i];
    free(paths);
    return ok && order_sort(&catalog->by_path, catalog, BY_PATH, err);
}

bool catalog_assign_paths(struct catalog *catalog, struct error *err)
{
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (!assign_clean_path(catalog->arena, &catalog->entries.items[i], err))
            return false;
    bool *loses = allocate(catalog->entries.count, sizeof *loses, err);
    const bool ok = loses && order_sort(&catalog->by_path, catalog, BY_PATH, err) &&
                    (mark_losers(catalog, loses) == 0 || number_losers(catalog, loses, err));
    free(loses);
    return ok;
}
