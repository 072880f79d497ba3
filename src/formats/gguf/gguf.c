#include "formats/gguf/gguf.h"

#include <limits.h>

#include "base/text.h"
#include "formats/gguf/ollama.h"
#include "formats/gguf/tensors.h"

#define PART_COUNT_KEY "split.count"
#define PART_INDEX_KEY "split.no"
#define TENSOR_COUNT_KEY "split.tensors.count"

/* A file's place in its model. One that is not split is part 0 of 1. */
struct split {
    uint64_t index, count;
};

/* Where a model's parts are found from. */
struct parts {
    struct sources *sources;
    struct source *known;
    struct split split; /* of the known part */
};

bool gguf_is_split_key(struct gguf_text name)
{
    return gguf_text_is(name, PART_COUNT_KEY) || gguf_text_is(name, PART_INDEX_KEY) ||
           gguf_text_is(name, TENSOR_COUNT_KEY);
}

static struct split split_of(const struct gguf_header *header)
{
    const uint64_t count = gguf_count(header, PART_COUNT_KEY, 0);
    return count > 1 ? (struct split){gguf_count(header, PART_INDEX_KEY, 0), count} : (struct split){0, 1};
}

/* Errors name the file that the user did; a fault in another needs its name too. */
static bool fail_in(const struct source *source, const struct source *named, struct error *err)
{
    return source != named && fail_within(err, "%s", source->name);
}

static bool find_parts(struct parts *parts, struct sources *sources, struct source *named, struct error *err)
{
    const bool is_manifest = is_ollama_manifest(named->map.data, min_u64(named->map.size, PROBE_BYTES));
    *parts = (struct parts){.sources = sources,
                            .known = is_manifest ? ollama_open_model(sources, named, err) : named};
    if (!parts->known)
        return false;
    struct gguf_header header;
    const bool ok = gguf_read_header(&header, parts->known, NULL, err);
    if (ok)
        parts->split = split_of(&header);
    gguf_free_header(&header);
    return ok || fail_in(parts->known, named, err);
}

static struct source *open_part(const struct parts *parts, uint64_t index, struct error *err)
{
    if (index == parts->split.index)
        return parts->known;
    const char *name = parts->known->name;
    const struct shard_mark mark = find_shard_mark(name);
    if (!mark.start) {
        set_error(err, ERR_USAGE, "it is one of %zu parts, which must be named like NAME-00001-of-%05zu.gguf",
                  parts->split.count, parts->split.count);
        return NULL;
    }
    const char *number = mark.start + 1;
    char sibling[PATH_MAX];
    snprintf(sibling, sizeof sibling, "%.*s%0*zu%s", (int)(number - name), name, (int)mark.width, index + 1,
             number + mark.width);
    struct source *part = sources_open_beside(parts->sources, parts->known, sibling, err);
    if (!part && err->kind == ERR_IO)
        prefix_error(err, "part %zu of %zu is missing; finish the download", index + 1, parts->split.count);
    return part;
}

struct source *gguf_first_part(struct sources *sources, struct source *named, struct error *err)
{
    struct parts parts;
    return find_parts(&parts, sources, named, err) ? open_part(&parts, 0, err) : NULL;
}

static bool check_place(const struct gguf_header *header, struct split expected, struct error *err)
{
    const struct split split = split_of(header);
    return (split.index == expected.index && split.count == expected.count) ||
           fail(err, ERR_CORRUPT, "it calls itself part %zu of %zu, not %zu of %zu; the parts are mixed up",
                split.index + 1, split.count, expected.index + 1, expected.count);
}

/* The first part holds the model's keys, and sets `declared` if it counts the tensors of all. */
static bool scan_part(struct scan *scan, struct source *source, struct split split, uint64_t *declared,
                      struct error *err)
{
    struct gguf_header header;
    const bool ok = gguf_read_header(&header, source, split.index == 0 ? scan->metadata : NULL, err) &&
                    check_place(&header, split, err) && gguf_scan_tensors(scan, &header, err);
    if (ok && split.index == 0 && split.count > 1)
        *declared = gguf_count(&header, TENSOR_COUNT_KEY, *declared);
    gguf_free_header(&header);
    return source_check(source, err) && (ok || fail_in(source, scan->source, err));
}

static size_t tensors_seen(const struct catalog *catalog)
{
    return catalog->entries.count + catalog->skipped.count;
}

static bool scan_gguf(struct scan *scan, struct error *err)
{
    struct parts parts;
    if (!find_parts(&parts, scan->sources, scan->source, err))
        return false;
    const size_t before = tensors_seen(scan->catalog);
    uint64_t declared = UINT64_MAX;
    for (struct split split = {0, parts.split.count}; split.index < split.count; split.index++) {
        struct source *part = open_part(&parts, split.index, err);
        if (!part || !scan_part(scan, part, split, &declared, err))
            return false;
    }
    const size_t found = tensors_seen(scan->catalog) - before;
    return declared == UINT64_MAX || found == declared ||
           fail(err, ERR_CORRUPT, "the parts hold %zu tensors, not %zu; they are from different splits",
                found, declared);
}

static bool probe_gguf(const uint8_t *head, size_t length)
{
    return (length && memcmp(head, GGUF_MAGIC, min_u64(length, GGUF_MAGIC_BYTES)) == 0) ||
           is_ollama_manifest(head, length);
}

bool gguf_can_read(const struct source *source)
{
    return probe_gguf(source->map.data, min_u64(source->map.size, PROBE_BYTES));
}

const struct format gguf_format = {"gguf", PREFER_GGUF, OPENS_OWN_PARTS, probe_gguf, scan_gguf};
