#include "formats/pytorch/contents.h"

#include "base/text.h"
#include "formats/pytorch/metadata.h"
#include "formats/pytorch/names.h"
#include "formats/pytorch/rebuild.h"

static struct entry *newest_entry(const struct scan *scan)
{
    return &scan->catalog->entries.items[scan->catalog->entries.count - 1];
}

/* The codes were just added; their real values take their place in the views. */
static bool add_dequantized(const struct scan *scan, const struct rebuilt *rebuilt, struct error *err)
{
    struct entry *codes = newest_entry(scan);
    struct origin *origin = origin_new(scan->catalog->arena, rebuilt->scheme, 1, err);
    if (!origin)
        return false;
    codes->flags = IN_STORED;
    origin->parts[0].name = codes->name;
    const struct entry weight = {codes->name, .origin = origin, .tensor = rebuilt->dequantized,
                                 .name_length = codes->name_length, .flags = IN_VIEWS};
    return catalog_add(scan->catalog, weight, err);
}

bool add_rebuilt(struct scan *scan, const char *name, size_t length, const struct rebuilt *rebuilt,
                 struct error *err)
{
    if (!rebuilt->tensor)
        return scan_skip(scan, name, length, rebuilt->reason, err);
    return scan_add(scan, name, length, rebuilt->tensor, err) &&
           (!rebuilt->dequantized || add_dequantized(scan, rebuilt, err));
}

static bool add_tensor(struct contents *contents, const struct named *named, struct error *err)
{
    struct scan *scan = contents->scan;
    struct rebuilt rebuilt;
    if (!rebuild_tensor(contents, named->value, &rebuilt, err))
        return scan_add(scan, named->name, named->length, NULL, err);
    if (!spend_bytes(contents->pickles.budget, named->length, err) ||
        !add_rebuilt(scan, named->name, named->length, &rebuilt, err))
        return false;
    if (named->is_part && rebuilt.tensor && !rebuilt.dequantized)
        newest_entry(scan)->flags = IN_STORED;
    return true;
}

static bool add_tensors(struct contents *contents, const struct value *name, struct error *err)
{
    const char *file = contents->scan->source->name;
    const struct value stem = {VALUE_STRING, .count = stem_length(file), .text = file};
    struct names names = {0};
    bool ok = find_tensors(contents, !name && is_tensor(contents->root) ? &stem : name, &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = !names.items[i].value || add_tensor(contents, &names.items[i], err);
    return ok;
}

bool contents_publish(struct contents *contents, const struct value *name, struct error *err)
{
    return add_tensors(contents, name, err) && add_metadata(contents, name, err);
}
