#include "formats/pytorch/scalars.h"

#include <inttypes.h>
#include <limits.h>

#include "base/json.h"
#include "base/text.h"
#include "convert/convert.h"

enum { MAX_INTEGER_BYTES = 32, MAX_ARRAY_BYTES = 4096, MAX_PATH_PARTS = 256, JSON_NUMBER_BYTES = 48 };

static bool is_encoded_bytes(const struct value *value)
{
    return strcmp(object_class(value), "_codecs.encode") == 0;
}

static bool is_numpy(const struct value *value, const char *function)
{
    return starts_with(object_class(value), "numpy.") && ends_with(object_class(value), function);
}

static bool is_path(const struct value *value)
{
    return starts_with(object_class(value), "pathlib.");
}

/* What an array is made of, or a scalar, which is an array without a shape. */
struct numpy_parts {
    const struct value *shape, *dtype, *data;
};

static struct numpy_parts numpy_parts_of(const struct value *value)
{
    const struct value *state = object_state(value);
    if (is_numpy(value, ".scalar"))
        return (struct numpy_parts){NULL, object_argument(value, 0), object_argument(value, 1)};
    if (is_numpy(value, "._frombuffer"))
        return (struct numpy_parts){object_argument(value, 2), object_argument(value, 1),
                                    object_argument(value, 0)};
    if (is_numpy(value, "._reconstruct"))
        return (struct numpy_parts){list_item(state, 1), list_item(state, 2), list_item(state, 4)};
    return (struct numpy_parts){0};
}

bool is_scalar(const struct value *value)
{
    if (value->type == VALUE_OBJECT)
        return is_encoded_bytes(value) || is_path(value) || numpy_parts_of(value).data;
    return value->type != VALUE_LIST && value->type != VALUE_DICT;
}

/* Protocol 2 spells bytes as the string of their Latin-1 characters. */
static const struct value *bytes_or_spelling(const struct value *value)
{
    const struct value *text = is_encoded_bytes(value) ? object_argument(value, 0) : value;
    return value_is(text, VALUE_STRING) || value_is(text, VALUE_BYTES) ? text : NULL;
}

/* False if they are not bytes, or too many. */
static bool read_bytes(const struct value *value, uint8_t out[static MAX_ARRAY_BYTES], size_t *length)
{
    const struct value *text = bytes_or_spelling(value);
    if (!text)
        return false;
    const char *next = text->text, *end = next + text->count;
    for (*length = 0; next < end && *length < MAX_ARRAY_BYTES;)
        out[(*length)++] = text == value ? *next++ : next_character(&next, end);
    return next == end;
}

size_t scalar_bytes(const struct value *value)
{
    const struct value *data = bytes_or_spelling(numpy_parts_of(value).data);
    if (data)
        return min_u64(data->count, MAX_ARRAY_BYTES) * JSON_NUMBER_BYTES;
    if (value->type == VALUE_OBJECT)
        return is_path(value) ? PATH_MAX / 4 : MAX_ARRAY_BYTES / 4;
    return value->type == VALUE_BYTES ? min_u64(value->count, MAX_ARRAY_BYTES) : value->count;
}

json_t *describe_object(const struct value *value)
{
    char text[256];
    return text_to_json(text, snprintf(text, sizeof text, "<%.200s>", object_class(value)));
}

static json_t *bytes_to_json(const struct value *value)
{
    uint8_t bytes[MAX_ARRAY_BYTES];
    size_t length;
    if (!read_bytes(value, bytes, &length))
        return json_string("<bytes>");
    for (const char *next = (char *)bytes, *end = next + length; next < end;)
        if (is_control(next_character(&next, end)))
            return json_string("<bytes>");
    return text_to_json((char *)bytes, length);
}

/* Decimal digits in a string, as for integers beyond int64 everywhere in metadata.json. */
static json_t *big_integer_to_json(const char *twos_complement, size_t length)
{
    if (length > MAX_INTEGER_BYTES)
        return json_string("<integer>");
    uint8_t bytes[MAX_INTEGER_BYTES];
    memcpy(bytes, twos_complement, length);
    const bool negative = bytes[length - 1] >> 7;
    for (unsigned i = 0, carry = 1; negative && i < length; i++, carry >>= 8)
        bytes[i] = carry += (uint8_t)~bytes[i];
    char text[3 * MAX_INTEGER_BYTES] = {0}, *digit = &text[sizeof text - 1];
    while (length) {
        unsigned rest = 0;
        for (size_t i = length; i-- > 0; rest %= 10) {
            rest = rest << 8 | bytes[i];
            bytes[i] = rest / 10;
        }
        *--digit = (char)('0' + rest);
        while (length && !bytes[length - 1])
            length--;
    }
    if (negative)
        *--digit = '-';
    return json_string(digit);
}

/* `kind` is NumPy's letter. */
static json_t *element_to_json(char kind, const uint8_t *bytes, size_t size, bool big_endian)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, size);
    const unsigned spare = 64 - 8 * size;
    if (big_endian)
        bits = __builtin_bswap64(bits) >> spare;
    if (kind == 'b')
        return json_boolean(bits);
    if (kind == 'i')
        return json_integer((int64_t)(bits << spare) >> spare);
    if (kind == 'u')
        return bits <= INT64_MAX ? json_integer((int64_t)bits) : json_sprintf("%" PRIu64, bits);
    double real;
    convert(DT_F64, (uint8_t *)&real, size == 2 ? DT_F16 : size == 4 ? DT_F32 : DT_F64, (uint8_t *)&bits, 1);
    return real_to_json(real);
}

/* The dtype's argument is a code such as "f8". Zero for one that is not a plain number. */
static size_t element_size(const struct value *dtype, char *kind)
{
    static const char *const codes[] = {"b1", "i1", "i2", "i4", "i8", "u1",
                                        "u2", "u4", "u8", "f2", "f4", "f8"};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        *kind = codes[i][0];
        if (value_equals(object_argument(dtype, 0), codes[i]))
            return codes[i][1] - '0';
    }
    return 0;
}

/* Scalars and short vectors of numbers are given in full. */
static json_t *numpy_to_json(struct numpy_parts parts)
{
    uint8_t bytes[MAX_ARRAY_BYTES];
    char kind;
    size_t length;
    const size_t size = element_size(parts.dtype, &kind);
    const bool big_endian = value_equals(list_item(object_state(parts.dtype), 1), ">");
    if (!size || list_item(parts.shape, 1) || !read_bytes(parts.data, bytes, &length))
        return json_string(parts.shape ? "<numpy.ndarray>" : "<numpy.generic>");
    if (!list_item(parts.shape, 0) && length == size)
        return element_to_json(kind, bytes, size, big_endian);
    json_t *array = json_array();
    for (size_t at = 0; at + size <= length; at += size) {
        if (json_array_append_new(array, element_to_json(kind, bytes + at, size, big_endian)) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static json_t *path_to_json(const struct value *value)
{
    char path[PATH_MAX];
    size_t length = 0;
    for (size_t i = 0; object_argument(value, i); i++) {
        const struct value *part = object_argument(value, i);
        if (part->type != VALUE_STRING || i == MAX_PATH_PARTS || length + part->count >= sizeof path)
            return describe_object(value);
        if (length && path[length - 1] != '/' && path[length - 1] != '\\')
            path[length++] = '/';
        memcpy(path + length, part->text, part->count);
        length += part->count;
    }
    return text_to_json(path, length);
}

json_t *scalar_to_json(const struct value *value)
{
    switch (value->type) {
    case VALUE_NONE: return json_null();
    case VALUE_BOOL: return json_boolean(value->integer);
    case VALUE_INTEGER: return json_integer(value->integer);
    case VALUE_REAL: return real_to_json(value->real);
    case VALUE_BIG_INTEGER: return big_integer_to_json(value->text, value->count);
    case VALUE_STRING:
    case VALUE_GLOBAL: return text_to_json(value->text, value->count);
    case VALUE_PERSISTENT: return json_string("<storage>");
    default:
        if (value->type == VALUE_BYTES || is_encoded_bytes(value))
            return bytes_to_json(value);
        return is_path(value) ? path_to_json(value) : numpy_to_json(numpy_parts_of(value));
    }
}
