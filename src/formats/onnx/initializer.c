/* Field and type numbers are those of TensorProto in onnx.proto. */
#include "formats/onnx/initializer.h"

#include <limits.h>

#include "formats/onnx/repeated.h"
#include "tensor/stored.h"

enum tensor_field {
    DIMS = 1,
    DATA_TYPE = 2,
    SEGMENT = 3,
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    INT64_DATA = 7,
    NAME = 8,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    EXTERNAL_DATA = 13,
    DATA_LOCATION = 14,
    FIELD_COUNT
};

enum { LOCATION_EXTERNAL = 1, SPARSE_VALUES = 1 };

static const struct data_type {
    enum dtype dtype;
    enum tensor_field typed_field;
    const char *unserved_name;
} data_types[] = {
    [1] = {DT_F32, FLOAT_DATA, NULL},      [2] = {DT_U8, INT32_DATA, NULL},
    [3] = {DT_I8, INT32_DATA, NULL},       [4] = {DT_U16, INT32_DATA, NULL},
    [5] = {DT_I16, INT32_DATA, NULL},      [6] = {DT_I32, INT32_DATA, NULL},
    [7] = {DT_I64, INT64_DATA, NULL},      [8] = {.unserved_name = "string"},
    [9] = {DT_BOOL, INT32_DATA, NULL},     [10] = {DT_F16, INT32_DATA, NULL},
    [11] = {DT_F64, DOUBLE_DATA, NULL},    [12] = {DT_U32, UINT64_DATA, NULL},
    [13] = {DT_U64, UINT64_DATA, NULL},    [14] = {DT_C64, FLOAT_DATA, NULL},
    [15] = {DT_C128, DOUBLE_DATA, NULL},   [16] = {DT_BF16, INT32_DATA, NULL},
    [17] = {DT_F8_E4M3, INT32_DATA, NULL}, [18] = {DT_F8_E4M3FNUZ, INT32_DATA, NULL},
    [19] = {DT_F8_E5M2, INT32_DATA, NULL}, [20] = {DT_F8_E5M2FNUZ, INT32_DATA, NULL},
    [21] = {.unserved_name = "uint4"},     [22] = {.unserved_name = "int4"},
    [23] = {DT_F4_E2M1, INT32_DATA, NULL}, [24] = {DT_F8_E8M0, INT32_DATA, NULL},
    [25] = {.unserved_name = "uint2"},     [26] = {.unserved_name = "int2"},
};

struct initializer {
    struct span message, name;
    struct shape shape;
    uint64_t data_type;
    bool is_external;
    struct span location, offset, length; /* the texts of external_data */
    struct occurrences {
        uint64_t count;
        struct span last;
    } fields[FIELD_COUNT];
};

static bool read_dims(struct shape *shape, const struct field *field, struct error *err)
{
    if (field->type != WIRE_BYTES && !require_type(field, WIRE_VARINT, err))
        return false;
    uint64_t dim;
    for (struct span rest = field->payload; span_length(&rest);)
        if (!read_varint(&rest, &dim, err) || !shape_push(shape, dim, err))
            return false;
    return true;
}

static bool read_external_entry(struct initializer *initializer, const struct field *field, struct error *err)
{
    struct pair pair;
    if (!read_pair(field, WIRE_BYTES, &pair, err))
        return false;
    if (span_equals(&pair.key.payload, "location"))
        initializer->location = pair.value.payload;
    else if (span_equals(&pair.key.payload, "offset"))
        initializer->offset = pair.value.payload;
    else if (span_equals(&pair.key.payload, "length"))
        initializer->length = pair.value.payload;
    return true;
}

static bool visit_tensor(void *context, const struct field *field, struct error *err)
{
    struct initializer *initializer = context;
    if (field->number < FIELD_COUNT) {
        initializer->fields[field->number].count++;
        initializer->fields[field->number].last = field->payload;
    }
    switch (field->number) {
    case DIMS: return read_dims(&initializer->shape, field, err);
    case DATA_TYPE: initializer->data_type = field->value; return require_type(field, WIRE_VARINT, err);
    case DATA_LOCATION:
        initializer->is_external = field->value == LOCATION_EXTERNAL;
        return require_type(field, WIRE_VARINT, err);
    case NAME: initializer->name = field->payload; return require_type(field, WIRE_BYTES, err);
    case RAW_DATA: return require_type(field, WIRE_BYTES, err);
    case EXTERNAL_DATA: return read_external_entry(initializer, field, err);
    default: return true;
    }
}

static bool read_initializer(struct initializer *initializer, const struct field *field, struct error *err)
{
    const struct span empty = {.file = field->payload.file};
    *initializer = (struct initializer){.message = field->payload, .name = empty, .location = empty};
    return read_message(field, visit_tensor, initializer, err);
}

static bool require_length(const struct initializer *initializer, enum dtype dtype, uint64_t length,
                           struct error *err)
{
    const struct shape *shape = &initializer->shape;
    uint64_t elems;
    return shape_elems(shape, &elems, err) &&
           (length == dtype_bytes(dtype, elems) ||
            fail(err, ERR_CORRUPT, "it has %zu bytes but its shape %.200s needs %zu", length,
                 shape_to_text(shape->dims, shape->rank).text, dtype_bytes(dtype, elems)));
}

/* Zero if the text is absent. */
static bool read_decimal(const struct span *text, uint64_t *value, struct error *err)
{
    *value = 0;
    for (size_t i = 0; i < span_length(text); i++) {
        const unsigned digit = span_text(text)[i] - '0';
        if (digit > 9 || !mul_fits(*value, 10, value) || !add_fits(*value, digit, value))
            return fail(err, ERR_CORRUPT, "its external data's offset or length is not a number of bytes");
    }
    return true;
}

static struct source *open_location(const struct scan *scan, const struct span *location, struct error *err)
{
    char path[PATH_MAX] = {0};
    memcpy(path, span_text(location), min_u64(span_length(location), sizeof path - 1));
    if (!*path || strlen(path) != span_length(location)) {
        set_error(err, ERR_CORRUPT, "its location is not a file's name");
        return NULL;
    }
    return sources_open_beside(scan->sources, scan->source, path, err);
}

/* Points the scan at the file that holds the data. */
static const struct tensor *external_tensor(struct scan *scan, const struct initializer *initializer,
                                            enum dtype dtype, struct error *err)
{
    uint64_t offset, length;
    if (!read_decimal(&initializer->offset, &offset, err) ||
        !read_decimal(&initializer->length, &length, err) ||
        (length && !require_length(initializer, dtype, length, err)))
        return NULL;
    struct source *source = open_location(scan, &initializer->location, err);
    if (!source) {
        prefix_error(err, "external data");
        return NULL;
    }
    scan->source = source;
    const struct tensor *tensor =
        tensor_stored(scan->sources->arena, source, offset, dtype, &initializer->shape, err);
    if (!tensor)
        prefix_error(err, "external data: %s", source->path);
    return tensor;
}

static const struct tensor *inline_tensor(const struct scan *scan, const struct initializer *initializer,
                                          const struct data_type *type, struct error *err)
{
    struct arena *arena = scan->sources->arena;
    const struct occurrences *raw = &initializer->fields[RAW_DATA];
    const struct occurrences *typed = &initializer->fields[type->typed_field];
    const enum wire_type wire_type = type->typed_field == FLOAT_DATA    ? WIRE_FIXED32
                                     : type->typed_field == DOUBLE_DATA ? WIRE_FIXED64
                                                                        : WIRE_VARINT;
    /* One packed run of floats is laid out just as raw data is. */
    if (raw->count || (typed->count == 1 && wire_type != WIRE_VARINT)) {
        const struct span *bytes = raw->count ? &raw->last : &typed->last;
        return require_length(initializer, type->dtype, span_length(bytes), err)
                   ? tensor_stored(arena, scan->source, bytes->position, type->dtype, &initializer->shape,
                                   err)
                   : NULL;
    }
    const struct repeated_field field = {scan->source, initializer->message, type->typed_field, wire_type};
    return tensor_repeated(arena, &field, type->dtype, &initializer->shape, err);
}

static bool is_unserved(const struct initializer *initializer, char *reason, size_t size)
{
    if (initializer->data_type >= COUNT_OF(data_types))
        return snprintf(reason, size, "ONNX type %zu is unknown", initializer->data_type);
    if (data_types[initializer->data_type].unserved_name)
        return snprintf(reason, size, "ONNX type %s is not served",
                        data_types[initializer->data_type].unserved_name);
    return initializer->fields[SEGMENT].count && snprintf(reason, size, "it is one segment of a tensor");
}

bool scan_initializer(struct scan *scan, const struct field *field, const struct span *name,
                      const char *obstacle, struct error *err)
{
    struct initializer initializer;
    char reason[64];
    if (!read_initializer(&initializer, field, err))
        return false;
    if (!name)
        name = &initializer.name;
    if (obstacle || is_unserved(&initializer, reason, sizeof reason))
        return scan_skip(scan, span_text(name), span_length(name), obstacle ? obstacle : reason, err);
    if (initializer.data_type == 0)
        return fail(err, ERR_CORRUPT, "the tensor at offset %zu has no type", field->payload.position);
    const struct data_type *type = &data_types[initializer.data_type];
    struct scan holder = *scan;
    const struct tensor *tensor = initializer.is_external
                                      ? external_tensor(&holder, &initializer, type->dtype, err)
                                      : inline_tensor(scan, &initializer, type, err);
    return scan_add(&holder, span_text(name), span_length(name), tensor, err);
}

bool count_elements(const struct field *field, bool only_floats, double *total, struct error *err)
{
    struct initializer initializer;
    uint64_t elems;
    if (!read_initializer(&initializer, field, err) || !shape_elems(&initializer.shape, &elems, err))
        return false;
    const struct data_type *type =
        initializer.data_type < COUNT_OF(data_types) ? &data_types[initializer.data_type] : NULL;
    if (!only_floats || (type && type->typed_field && dtype_is_real(type->dtype)))
        *total += (double)elems;
    return true;
}

static bool visit_sparse(void *scan, const struct field *field, struct error *err)
{
    return field->number != SPARSE_VALUES ||
           scan_initializer(scan, field, NULL, "it is sparse; save it as a dense initializer", err);
}

bool scan_sparse_initializer(struct scan *scan, const struct field *field, struct error *err)
{
    return read_message(field, visit_sparse, scan, err);
}
