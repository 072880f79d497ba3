#include "checkpoint/shard_index.h"

#include <errno.h>
#include <limits.h>

#include "base/json.h"
#include "tensor/order.h"

#define MAX_INDEX_BYTES (256 * MIB)

struct index {
    struct scan *scan;
    struct json_reader weight_map; /* where it starts */
    ARRAY_OF(struct source *) shards;
    struct catalog scanned; /* what the shards added to the catalog */
};

bool is_shard_index(const struct source *source)
{
    static const char key[] = "\"weight_map\"";
    const size_t length = min_u64(source->map.size, MAX_INDEX_BYTES), head = min_u64(length, 8);
    return memchr(source->map.data, '{', head) &&
           !format_probe(source->map.data, min_u64(length, PROBE_BYTES)) &&
           memmem(source->map.data, length, key, strlen(key));
}

static bool open_shard(struct index *index, const char *name, struct error *err)
{
    struct sources *sources = index->scan->sources;
    const size_t known = sources->list.count;
    errno = 0;
    struct source *shard = sources_open_beside(sources, index->scan->source, name, err);
    if (!shard)
        return err->kind == ERR_IO && errno == ENOENT &&
               fail_within(err, "a shard is missing; finish the download");
    return sources->list.count == known || ARRAY_PUSH(&index->shards, err, shard);
}

static bool visit_shard(void *context, const json_t *tensor, struct json_reader *reader, struct error *err)
{
    json_t *shard = read_json_value(reader, err);
    if (!shard)
        return false;
    const char *name = json_string_value(shard);
    const bool ok =
        name && strlen(name) == json_string_length(shard)
            ? open_shard(context, name, err)
            : fail(err, ERR_CORRUPT, "the shard of " QUOTED " is not a file name", json_string_value(tensor));
    json_decref(shard);
    return ok;
}

static bool skip_value(struct json_reader *reader, struct error *err)
{
    json_t *value = read_json_value(reader, err);
    json_decref(value);
    return value;
}

static bool visit_top(void *context, const json_t *key, struct json_reader *reader, struct error *err)
{
    struct index *index = context;
    if (strcmp(json_string_value(key), "weight_map") != 0)
        return skip_value(reader, err);
    index->weight_map = *reader;
    return read_json_members(reader, visit_shard, index, err);
}

static bool require_tensor(void *context, const json_t *tensor, struct json_reader *reader, struct error *err)
{
    const struct index *index = context;
    char name[NAME_MAX + 1 + MAX_NAME_BYTES];
    const size_t length = min_u64(json_string_length(tensor), MAX_NAME_BYTES);
    const char *end = mempcpy(stpcpy(name, index->scan->prefix), json_string_value(tensor), length);
    /* The index of pickled shards also lists what is no tensor, such as a layer's extra state. */
    if (!catalog_find(&index->scanned, name, end - name, IN_STORED) &&
        !json_object_getn(index->scan->metadata, json_string_value(tensor), length))
        return fail(err, ERR_CORRUPT,
                    "no shard holds " QUOTED "; the index and the shards are from different saves",
                    json_string_value(tensor));
    return skip_value(reader, err);
}

static bool require_listed_tensors(struct index *index, size_t first_entry, struct error *err)
{
    const struct catalog *catalog = index->scan->catalog;
    index->scanned.entries.count = catalog->entries.count - first_entry;
    index->scanned.entries.items = index->scanned.entries.count ? catalog->entries.items + first_entry : NULL;
    return order_sort(&index->scanned.by_name, &index->scanned, BY_NAME, err) &&
           read_json_members(&index->weight_map, require_tensor, index, err);
}

static int compare_shards(const void *a, const void *b)
{
    return strverscmp((*(struct source *const *)a)->path, (*(struct source *const *)b)->path);
}

static const struct format *scan_shards(struct index *index, struct error *err)
{
    const struct catalog *catalog = index->scan->catalog;
    const size_t first_entry = catalog->entries.count, skipped = catalog->skipped.count;
    const struct format *format = NULL;
    qsort(index->shards.items, index->shards.count, sizeof(struct source *), compare_shards);
    for (size_t i = 0; i < index->shards.count; i++) {
        struct scan shard = *index->scan;
        shard.source = index->shards.items[i];
        if (!(format = scan_file(&shard, err)))
            return NULL;
    }
    /* A skipped tensor is rightly missing from the catalog. */
    if (catalog->skipped.count > skipped || require_listed_tensors(index, first_entry, err))
        return format;
    prefix_error(err, "%s", index->scan->source->path);
    return NULL;
}

static char *read_index(struct index *index, struct error *err)
{
    struct mapping *map = &index->scan->source->map;
    struct json_reader reader = {.length = map->size};
    if (map->size > MAX_INDEX_BYTES) {
        set_error(err, ERR_UNSUPPORTED, "larger than the limit of %zu MiB for a shard index",
                  MAX_INDEX_BYTES / MIB);
        return NULL;
    }
    char *text = strict_json_text((const char *)map->data, &reader.length, err);
    reader.text = text;
    mapping_trim(map);
    if (text && read_json_members(&reader, visit_top, index, err) && read_json_end(&reader, err) &&
        (index->shards.count || fail(err, ERR_CORRUPT, "it has no \"weight_map\" that names a shard")))
        return text;
    free(text);
    return NULL;
}

const struct format *scan_shard_index(struct scan *scan, struct error *err)
{
    struct index index = {.scan = scan};
    char *text = read_index(&index, err);
    if (!text)
        prefix_error(err, "%s", scan->source->path);
    const struct format *format = text ? scan_shards(&index, err) : NULL;
    free(text);
    free(index.shards.items);
    free(index.scanned.by_name.indices);
    return format;
}
