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

/* False if they are not bytes, or more than `size`. */
static bool read_bytes(const struct value *value, uint8_t *out, size_t size, size_t *length)
{
    const struct value *text = bytes_or_spelling(value);
    if (!text)
        return false;
    const char *next = text->text, *end = next + text->count;
    for (*length = 0; next < end && *length < size;)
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
    if (!read_bytes(value, bytes, sizeof bytes, &length))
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

struct element_type {
    char kind; /* NumPy's letter */
    size_t size;
    bool big_endian;
};

/* The dtype's argument is a code such as "f8" or "U12". False unless it is a plain number or a string. */
static bool read_element_type(const struct value *dtype, struct element_type *out)
{
    static const char *const numbers[] = {"b1", "i1", "i2", "i4", "i8", "u1",
                                          "u2", "u4", "u8", "f2", "f4", "f8"};
    const struct value *code = object_argument(dtype, 0);
    if (!value_is(code, VALUE_STRING) || code->count < 2)
        return false;
    const uint64_t width = decimal_of(&(struct value){.count = code->count - 1, .text = code->text + 1});
    *out = (struct element_type){code->text[0], code->text[0] == 'U' ? 4 * width : width,
                                 value_equals(list_item(object_state(dtype), 1), ">")};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (value_equals(code, numbers[i]))
            return true;
    return out->kind == 'U' && width <= MAX_ARRAY_BYTES;
}

static uint64_t bits_at(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, size);
    return big_endian ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

/* NumPy's strings are UTF-32, padded with NULs. */
static struct value string_element(struct element_type type, const uint8_t *bytes, char *text)
{
    size_t length = 0;
    for (size_t at = 0; at < type.size; at += 4) {
        const uint32_t character = bits_at(bytes + at, 4, type.big_endian);
        unsigned rest = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
        text[length++] = (char)(rest ? 0xFF80 >> rest | character >> 6 * rest : character);
        while (rest--)
            text[length++] = (char)(0x80 | (character >> 6 * rest & 0x3F));
    }
    while (length && !text[length - 1])
        length--;
    return (struct value){VALUE_STRING, .count = length, .text = text};
}

static struct value element_at(struct element_type type, const uint8_t *bytes,
                               char text[static MAX_ARRAY_BYTES])
{
    if (type.kind == 'U')
        return string_element(type, bytes, text);
    const uint64_t bits = bits_at(bytes, type.size, type.big_endian);
    const unsigned spare = type.kind == 'i' ? (64 - 8 * type.size) % 64 : 0;
    if (type.kind == 'u' && bits > INT64_MAX)
        return (struct value){VALUE_STRING, .count = sprintf(text, "%" PRIu64, bits), .text = text};
    if (type.kind != 'f')
        return (struct value){type.kind == 'b' ? VALUE_BOOL : VALUE_INTEGER,
                              .integer = (int64_t)(bits << spare) >> spare};
    struct value real = {.type = VALUE_REAL};
    convert(DT_F64, (uint8_t *)&real.real,
            type.size == 2   ? DT_F16
            : type.size == 4 ? DT_F32
                             : DT_F64,
            (const uint8_t *)&bits, 1);
    return real;
}

static json_t *element_to_json(struct element_type type, const uint8_t *bytes)
{
    char text[MAX_ARRAY_BYTES];
    const struct value element = element_at(type, bytes, text);
    return scalar_to_json(&element);
}

/* Scalars and short vectors are given in full. */
static json_t *numpy_to_json(struct numpy_parts parts)
{
    uint8_t bytes[MAX_ARRAY_BYTES];
    struct element_type type;
    size_t length;
    if (!read_element_type(parts.dtype, &type) || list_item(parts.shape, 1) ||
        !read_bytes(parts.data, bytes, sizeof bytes, &length))
        return json_string(parts.shape ? "<numpy.ndarray>" : "<numpy.generic>");
    if (!list_item(parts.shape, 0) && length == type.size)
        return element_to_json(type, bytes);
    json_t *array = json_array();
    for (size_t at = 0; type.size && at + type.size <= length; at += type.size) {
        if (json_array_append_new(array, element_to_json(type, bytes + at)) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static bool read_path(const struct value *value, char *path, size_t size, size_t *length)
{
    *length = 0;
    for (size_t i = 0; object_argument(value, i); i++) {
        const struct value *part = object_argument(value, i);
        if (part->type != VALUE_STRING || i == MAX_PATH_PARTS || *length + part->count >= size)
            return false;
        if (*length && path[*length - 1] != '/' && path[*length - 1] != '\\')
            path[(*length)++] = '/';
        memcpy(path + *length, part->text, part->count);
        *length += part->count;
    }
    return true;
}

static json_t *path_to_json(const struct value *value)
{
    char path[PATH_MAX];
    size_t length;
    return read_path(value, path, sizeof path, &length) ? text_to_json(path, length) : describe_object(value);
}

static struct value plain_numpy(const struct value *value, char text[static PLAIN_TEXT_BYTES])
{
    const struct numpy_parts parts = numpy_parts_of(value);
    uint8_t bytes[4 * PLAIN_TEXT_BYTES];
    char spelled[MAX_ARRAY_BYTES];
    struct element_type type;
    size_t length;
    if (!read_element_type(parts.dtype, &type) || !read_bytes(parts.data, bytes, sizeof bytes, &length) ||
        length != type.size)
        return *value;
    struct value element = element_at(type, bytes, spelled);
    if (element.count > PLAIN_TEXT_BYTES)
        return *value;
    if (element.type == VALUE_STRING)
        element.text = memcpy(text, spelled, element.count);
    return element;
}

struct value plain_value(const struct value *value, char text[static PLAIN_TEXT_BYTES])
{
    size_t length;
    if (is_numpy(value, ".scalar"))
        return plain_numpy(value, text);
    if (is_path(value)
            ? read_path(value, text, PLAIN_TEXT_BYTES, &length)
            : is_encoded_bytes(value) && read_bytes(value, (uint8_t *)text, PLAIN_TEXT_BYTES, &length))
        return (struct value){VALUE_STRING, .count = length, .text = text};
    /* An enum's member is a call with its value, or in Python 3.11 a look-up by its name. */
    if (ends_with(object_class(value), ".getattr") && object_argument(value, 1))
        return *object_argument(value, 1);
    return object_argument(value, 0) && !object_argument(value, 1) ? *object_argument(value, 0) : *value;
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
