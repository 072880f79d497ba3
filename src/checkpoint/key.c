#include "checkpoint/key.h"

#include "base/text.h"

/* The length of the key and its separator at the start of `name`, or zero. */
static size_t prefix_length(const char *name, const char *key, size_t key_length)
{
    return strncmp(name, key, key_length) == 0 && (name[key_length] == '.' || name[key_length] == '/')
               ? key_length + 1
               : 0;
}

static bool any_under(const struct catalog *catalog, const char *key, size_t key_length)
{
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (prefix_length(catalog->entries.items[i].name, key, key_length))
            return true;
    for (size_t i = 0; i < catalog->skipped.count; i++)
        if (prefix_length(catalog->skipped.items[i].name, key, key_length))
            return true;
    return false;
}

/* Lists the keys beside the wrong one: those under its parent if that exists, else the outermost. */
static bool refuse_key(struct catalog *catalog, const char *key, struct error *err)
{
    if (!catalog_sort_names(catalog, err))
        return false;
    const char *dot = strrchr(key, '.');
    const size_t parent = dot && any_under(catalog, key, dot - key) ? dot - key + 1 : 0;
    struct name_list keys = {0};
    const char *last = NULL;
    for (size_t i = 0; i < catalog->by_name.count; i++) {
        const char *name = catalog->entries.items[catalog->by_name.indices[i]].name;
        if (strncmp(name, key, parent) != 0)
            continue;
        const size_t length = parent + strcspn(name + parent, "./");
        if (name[length] && !(last && prefix_length(last, name, length))) {
            name_list_add(&keys, name, length);
            last = name;
        }
    }
    return fail(err, ERR_USAGE, "no tensors are under key=%.200s; %s%s", key,
                keys.count ? "the keys are: " : "no name has a key there, so leave it out", keys.text);
}

static void narrow_component(struct component *component, struct catalog *catalog, size_t *kept,
                             const char *key)
{
    const size_t first = *kept, key_length = strlen(key);
    for (size_t i = component->first_entry; i < component->first_entry + component->entry_count; i++) {
        struct entry entry = catalog->entries.items[i];
        const size_t cut = prefix_length(entry.name, key, key_length);
        entry.name += cut;
        entry.name_length -= cut;
        if (cut)
            catalog->entries.items[(*kept)++] = entry;
    }
    component->prefix += min_u64(strlen(component->prefix), key_length + 1);
    component->first_entry = first;
    component->entry_count = *kept - first;
}

bool select_key(struct checkpoint *checkpoint, struct error *err)
{
    struct catalog *catalog = &checkpoint->catalog;
    const char *key = checkpoint->options.key;
    if (!any_under(catalog, key, strlen(key)))
        return refuse_key(catalog, key, err);

    size_t entries = 0, components = 0, skipped = 0;
    for (size_t i = 0; i < checkpoint->components.count; i++) {
        struct component component = checkpoint->components.items[i];
        narrow_component(&component, catalog, &entries, key);
        if (component.entry_count)
            checkpoint->components.items[components++] = component;
    }
    for (size_t i = 0; i < catalog->skipped.count; i++) {
        const struct skipped item = catalog->skipped.items[i];
        const size_t cut = prefix_length(item.name, key, strlen(key));
        if (cut)
            catalog->skipped.items[skipped++] = (struct skipped){item.name + cut, item.reason};
    }
    catalog->entries.count = entries;
    catalog->skipped.count = skipped;
    checkpoint->components.count = components;
    if (components == 1)
        checkpoint->folder = checkpoint->components.items[0].folder;
    return true;
}
