/* A .npy file is a magic string, a version, a header's length, the header and the elements. A .npz file is a
 * zip archive of them. */
#include "formats/numpy/numpy.h"

#include "base/cursor.h"
#include "base/text.h"
#include "formats/numpy/header.h"
#include "source/zip.h"
#include "tensor/stored.h"
#include "tensor/strided.h"
#include "tensor/zipped.h"

#define MAGIC "\x93NUMPY"
#define SUFFIX ".npy"

enum { MAGIC_BYTES = sizeof MAGIC - 1, SUFFIX_BYTES = sizeof SUFFIX - 1, MAX_PREFIX_BYTES = MAGIC_BYTES + 6 };
/* NumPy pads nearly every header to 128 bytes, and by default loads none of over 10,000. */
enum { USUAL_HEAD_BYTES = 128, MAX_HEADER_BYTES = 10000 };

struct array {
    struct member bytes;
    uint8_t head[MAX_PREFIX_BYTES + MAX_HEADER_BYTES + 1];
    size_t head_length;
    struct npy_header header;
    uint64_t data_offset, excess;
};

static bool load_head(struct array *array, size_t length, struct error *err)
{
    array->head_length = min_u64(length, array->bytes.size);
    return member_head(&array->bytes, array->head_length, array->head, err);
}

static bool probe_npy(const uint8_t *head, size_t length)
{
    return length >= MAGIC_BYTES && memcmp(head, MAGIC, MAGIC_BYTES) == 0;
}

static bool read_header_length(struct cursor *cursor, uint64_t *length, struct error *err)
{
    const uint8_t *magic = cursor_take(cursor, MAGIC_BYTES + 2, err);
    if (!magic)
        return false;
    if (!probe_npy(magic, MAGIC_BYTES))
        return fail(err, ERR_CORRUPT, "it does not start as a .npy file does");
    const uint8_t major = magic[MAGIC_BYTES], minor = magic[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return fail(err, ERR_UNSUPPORTED, ".npy version %d.%d is unknown; 1.0 to 3.0 are read", major, minor);
    return cursor_uint(cursor, major == 1 ? 2 : 4, length, err);
}

static bool read_header(struct array *array, struct error *err)
{
    struct cursor cursor = {.data = array->head, .size = array->head_length};
    uint64_t length;
    if (!read_header_length(&cursor, &length, err))
        return false;
    array->data_offset = cursor.position + length;
    if (array->data_offset > array->bytes.size)
        return fail(err, ERR_CORRUPT, "the header ends at byte %zu of %zu: " CUT_SHORT, array->data_offset,
                    array->bytes.size);
    if (length > MAX_HEADER_BYTES) {
        snprintf(array->header.skip_reason, sizeof array->header.skip_reason,
                 "its header is past the limit of %d bytes, as only a structured dtype's is",
                 MAX_HEADER_BYTES);
        return true;
    }
    if (array->data_offset > array->head_length && !load_head(array, array->data_offset, err))
        return false;
    array->head[array->data_offset] = '\0';
    return parse_npy_header((const char *)array->head + cursor.position, length, &array->header, err);
}

static bool measure_data(struct array *array, struct error *err)
{
    const struct shape *shape = &array->header.shape;
    uint64_t elems;
    if (!shape_elems(shape, &elems, err))
        return false;
    const uint64_t needed = dtype_bytes(array->header.dtype, elems);
    const uint64_t present = array->bytes.size - array->data_offset;
    if (needed > present)
        return fail(err, ERR_CORRUPT,
                    "the shape %.200s needs %zu bytes but %zu follow the header: " CUT_SHORT,
                    shape_to_text(shape->dims, shape->rank).text, needed, present);
    array->excess = present - needed;
    return true;
}

/* The head is loaded. */
static bool read_array(struct array *array, struct error *err)
{
    array->excess = 0;
    return read_header(array, err) && (*array->header.skip_reason || measure_data(array, err));
}

static const struct tensor *array_tensor(struct arena *arena, const struct array *array, struct error *err)
{
    const struct npy_header *header = &array->header;
    struct shape stored = header->shape;
    for (size_t axis = 0; header->fortran_order && axis < stored.rank; axis++)
        stored.dims[axis] = header->shape.dims[stored.rank - 1 - axis];
    const struct tensor *tensor =
        tensor_zipped(arena, &array->bytes, array->data_offset, header->dtype, &stored, err);
    if (tensor && header->big_endian)
        tensor = tensor_byte_swapped(arena, tensor, err);
    /* Last, so that the reversal in transposed/ cancels this one. */
    return tensor && header->fortran_order ? tensor_reverse_axes(arena, tensor, err) : tensor;
}

static bool add_array(struct scan *scan, const char *name, size_t length, const struct array *array,
                      struct error *err)
{
    return *array->header.skip_reason
               ? scan_skip(scan, name, length, array->header.skip_reason, err)
               : scan_add(scan, name, length, array_tensor(scan->sources->arena, array, err), err);
}

static bool scan_npy(struct scan *scan, struct error *err)
{
    struct source *source = scan->source;
    struct array array;
    array.bytes =
        (struct member){.source = source, .packed_size = source->map.size, .size = source->map.size};
    if (!load_head(&array, USUAL_HEAD_BYTES, err) || !read_array(&array, err) ||
        !add_array(scan, source->name, stem_length(source->name), &array, err))
        return false;
    /* Calling np.save() again on one open file appends an array, which np.load() passes over in silence. */
    return !array.excess || scan_skip(scan, source->name, strlen(source->name),
                                      "more bytes follow the file's first array; save several as .npz", err);
}

const struct format npy_format = {"npy", PREFER_NPY, FILE_PER_TENSOR, probe_npy, scan_npy};

static bool has_suffix(const char *name, size_t length, const char *suffix)
{
    return length >= strlen(suffix) && memcmp(name + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static bool add_member(struct scan *scan, const struct zip_entry *entry, struct array *array,
                       struct error *err)
{
    const bool named_npy = has_suffix(entry->name, entry->name_length, SUFFIX);
    if (!load_head(array, USUAL_HEAD_BYTES, err))
        return false;
    if (!named_npy && !probe_npy(array->head, array->head_length))
        return scan_skip(scan, entry->name, entry->name_length, "it is not a NumPy array", err);
    if (!read_array(array, err))
        return false;
    if (array->excess)
        return fail(err, ERR_CORRUPT, "it has %zu bytes more than its shape needs", array->excess);
    return add_array(scan, entry->name, entry->name_length - (named_npy ? SUFFIX_BYTES : 0), array, err);
}

static bool scan_entry(struct scan *scan, const struct zip *zip, const struct zip_entry *entry,
                       struct error *err)
{
    /* Zip tools add folders, and macOS a copy of each file's attributes under the file's own suffix. */
    if (ends_with(entry->name, "/") || starts_with(entry->name, "__MACOSX/"))
        return true;
    struct array array;
    return zip_member(zip, entry, &array.bytes, err) &&
           (add_member(scan, entry, &array, err) || fail_within(err, "zip member " QUOTED, entry->name));
}

static bool scan_npz(struct scan *scan, struct error *err)
{
    struct zip zip;
    if (!zip_open(&zip, scan->source, 0, scan->source->map.size, err))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < zip.count; i++)
        ok = scan_entry(scan, &zip, &zip.entries[i], err);
    zip_close(&zip);
    return ok;
}

/* An empty archive, or one that shows a .npy member before any pickle, which would make it PyTorch's. */
static bool probe_npz(const uint8_t *head, size_t length)
{
    const char *name;
    size_t name_length;
    if (!zip_probe(head, length, &name, &name_length))
        return false;
    if (name_length == 0)
        return true;
    for (size_t at = 0; at < length && !has_suffix(name, name_length, ".pkl"); at++)
        if (zip_probe(head + at, length - at, &name, &name_length) && has_suffix(name, name_length, SUFFIX))
            return true;
    return false;
}

const struct format npz_format = {"npz", PREFER_NPZ, NUMBERED_SHARDS, probe_npz, scan_npz};
