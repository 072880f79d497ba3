#include "formats/safetensors.h"

#include "base/cursor.h"
#include "base/json.h"
#include "formats/extents.h"
#include "tensor/stored.h"

enum { LENGTH_BYTES = 8 };

/* The safetensors library stops at 100 MB, which a million long names would pass. */
#define MAX_HEADER_BYTES (256 * MIB)

static const char *const dtype_names[DT_COUNT] = {
    [DT_F64] = "F64",
    [DT_F32] = "F32",
    [DT_F16] = "F16",
    [DT_BF16] = "BF16",
    [DT_F8_E4M3] = "F8_E4M3",
    [DT_F8_E5M2] = "F8_E5M2",
    [DT_F8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [DT_F8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [DT_F8_E8M0] = "F8_E8M0",
    [DT_F6_E2M3] = "F6_E2M3",
    [DT_F6_E3M2] = "F6_E3M2",
    [DT_F4_E2M1] = "F4",
    [DT_I8] = "I8",
    [DT_I16] = "I16",
    [DT_I32] = "I32",
    [DT_I64] = "I64",
    [DT_U8] = "U8",
    [DT_U16] = "U16",
    [DT_U32] = "U32",
    [DT_U64] = "U64",
    [DT_BOOL] = "BOOL",
    [DT_C64] = "C64",
};

struct header {
    struct scan *scan;
    uint64_t data_start;
    struct extents extents;
};

const char *safetensors_dtype_name(enum dtype dtype)
{
    return dtype_names[dtype];
}

static bool find_dtype(const char *name, enum dtype *dtype)
{
    for (*dtype = 0; *dtype < DT_COUNT; ++*dtype)
        if (dtype_names[*dtype] && strcmp(dtype_names[*dtype], name) == 0)
            return true;
    return false;
}

static bool read_counts(const json_t *info, const char *key, struct shape *counts, struct error *err)
{
    const json_t *array = json_object_get(info, key);
    if (!json_is_array(array))
        return fail(err, ERR_CORRUPT, "the header gives it no list \"%s\"", key);
    counts->rank = 0;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *count = json_array_get(array, i);
        if (!json_is_integer(count) || json_integer_value(count) < 0)
            return fail(err, ERR_CORRUPT, "\"%s\" holds something other than counts", key);
        if (!shape_push(counts, json_integer_value(count), err))
            return false;
    }
    return true;
}

static bool read_extent(struct header *header, const json_t *info, struct extent *extent, struct error *err)
{
    struct shape offsets;
    if (!read_counts(info, "data_offsets", &offsets, err))
        return false;
    if (offsets.rank != 2 || offsets.dims[0] > offsets.dims[1])
        return fail(err, ERR_CORRUPT, "\"data_offsets\" is not a start and an end");
    *extent = (struct extent){offsets.dims[0], offsets.dims[1]};
    const uint64_t size = header->scan->source->map.size;
    if (extent->end > size - header->data_start)
        return fail(err, ERR_CORRUPT, "it ends at byte %zu of %zu: " CUT_SHORT,
                    header->data_start + extent->end, size);
    return extents_add(&header->extents, *extent, err);
}

static const struct tensor *build_tensor(const struct header *header, enum dtype dtype,
                                         const struct shape *shape, struct extent extent, struct error *err)
{
    uint64_t elems;
    if (!shape_elems(shape, &elems, err))
        return NULL;
    if (elems % dtypes[dtype].block_elems || dtype_bytes(dtype, elems) != extent.end - extent.begin) {
        set_error(err, ERR_CORRUPT, "%s of shape %.200s does not fill its %zu bytes; the header is damaged",
                  dtypes[dtype].name, shape_to_text(shape->dims, shape->rank).text,
                  extent.end - extent.begin);
        return NULL;
    }
    return tensor_stored(header->scan->sources->arena, header->scan->source,
                         header->data_start + extent.begin, dtype, shape, err);
}

static bool add_tensor(struct header *header, const char *name, size_t length, const json_t *info,
                       struct error *err)
{
    const char *dtype_name = json_string_value(json_object_get(info, "dtype"));
    if (!dtype_name)
        return fail(err, ERR_CORRUPT, "the header gives tensor " QUOTED " no dtype", name);
    struct shape shape;
    struct extent extent;
    if (!read_counts(info, "shape", &shape, err) || !read_extent(header, info, &extent, err))
        return fail_within(err, "tensor " QUOTED, name);
    enum dtype dtype;
    if (find_dtype(dtype_name, &dtype))
        return scan_add(header->scan, name, length, build_tensor(header, dtype, &shape, extent, err), err);
    char reason[80];
    snprintf(reason, sizeof reason, "safetensors dtype '%.32s' is unknown", dtype_name);
    return scan_skip(header->scan, name, length, reason, err);
}

static bool add_metadata(struct scan *scan, json_t *metadata, struct error *err)
{
    if (!json_is_object(metadata))
        return json_is_null(metadata) || fail(err, ERR_CORRUPT, "__metadata__ is not an object");
    return json_object_update(scan->metadata, metadata) == 0 || fail_memory(err);
}

static bool read_member(void *context, const json_t *key, struct json_reader *reader, struct error *err)
{
    static const char metadata_key[] = "__metadata__";
    struct header *header = context;
    const char *name = json_string_value(key);
    const size_t length = json_string_length(key);
    json_t *value = read_json_value(reader, err);
    const bool is_metadata = length == strlen(metadata_key) && strcmp(name, metadata_key) == 0;
    const bool ok = value && (is_metadata ? add_metadata(header->scan, value, err)
                                          : add_tensor(header, name, length, value, err));
    json_decref(value);
    return ok;
}

static bool scan_safetensors(struct scan *scan, struct error *err)
{
    const struct mapping *map = &scan->source->map;
    const uint64_t length = get_u64(map->data);
    if (length > map->size - LENGTH_BYTES)
        return fail(err, ERR_CORRUPT, "the header ends at byte %zu of %zu: " CUT_SHORT, length + LENGTH_BYTES,
                    map->size);
    if (length > MAX_HEADER_BYTES)
        return fail(err, ERR_UNSUPPORTED, "the header of %zu bytes is past the limit of %zu MiB", length,
                    MAX_HEADER_BYTES / MIB);
    struct json_reader reader = {(const char *)map->data + LENGTH_BYTES, length, 0};
    struct header header = {.scan = scan, .data_start = LENGTH_BYTES + length};
    const bool ok = read_json_members(&reader, read_member, &header, err) && read_json_end(&reader, err) &&
                    extents_refuse_overlaps(&header.extents, err);
    free(header.extents.list.items);
    return ok;
}

/* There is no magic number: a length whose top three bytes are zero, then the start of a JSON object. */
static bool probe_safetensors(const uint8_t *head, size_t length)
{
    size_t start = LENGTH_BYTES;
    while (start < length && memchr(" \t\r\n", head[start], 4))
        start++;
    return start < length && head[start] == '{' && get_u64(head) >> 40 == 0;
}

const struct format safetensors_format = {"safetensors", PREFER_SAFETENSORS, NUMBERED_SHARDS,
                                          probe_safetensors, scan_safetensors};
