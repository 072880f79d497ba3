#include "formats/gguf/header.h"

#include "base/json.h"

/* The largest vocabularies, with their merges, take 16 MiB in 1.5 million values. At these limits
 * metadata.json is built within 1 GiB. */
#define MAX_KEY_BYTES (48 * MIB)
enum { MAX_KEYS = 1 << 16, MAX_VALUES = 1 << 22, MAX_NESTING = 8, MAX_ALIGNMENT = 1 << 30 };

enum { DEFAULT_ALIGNMENT = 32, OLDEST_VERSION = 2 };

static const struct scalar_type {
    uint8_t width;
    enum { UNSIGNED, SIGNED, REAL, BOOLEAN } class;
} scalar_types[GGUF_TYPE_COUNT] = {
    [GGUF_U8] = {1, UNSIGNED},  [GGUF_I8] = {1, SIGNED},    [GGUF_U16] = {2, UNSIGNED},
    [GGUF_I16] = {2, SIGNED},   [GGUF_U32] = {4, UNSIGNED}, [GGUF_I32] = {4, SIGNED},
    [GGUF_U64] = {8, UNSIGNED}, [GGUF_I64] = {8, SIGNED},   [GGUF_F32] = {4, REAL},
    [GGUF_F64] = {8, REAL},     [GGUF_BOOL] = {1, BOOLEAN},
};

/* A pass over keys. Functions that take `json` build the value there unless that is NULL. */
struct walk {
    struct cursor cursor;
    uint64_t values;
    uint8_t *copy; /* if not NULL, a copy of the file in which each number is rewritten as little-endian */
    struct error *err;
};

static bool walk_number(struct walk *walk, size_t width, uint64_t *value)
{
    if (!cursor_uint(&walk->cursor, width, value, walk->err))
        return false;
    if (walk->copy)
        memcpy(walk->copy + walk->cursor.position - width, value, width);
    return true;
}

static bool walk_text(struct walk *walk, struct gguf_text *text)
{
    return walk_number(walk, 8, &text->length) &&
           (text->bytes = (const char *)cursor_take(&walk->cursor, text->length, walk->err));
}

static bool within_byte_limit(const struct walk *walk)
{
    return walk->cursor.position <= MAX_KEY_BYTES ||
           fail(walk->err, ERR_UNSUPPORTED, "the keys take more than the limit of %zu MiB",
                MAX_KEY_BYTES / MIB);
}

static bool walk_type(struct walk *walk, uint64_t *type)
{
    return walk_number(walk, 4, type) &&
           (*type < GGUF_TYPE_COUNT ||
            fail(walk->err, ERR_CORRUPT, "value type %zu is unknown; the header is damaged", *type));
}

static int64_t extend_sign(uint64_t bits, size_t width)
{
    return (int64_t)(bits << (64 - 8 * width)) >> (64 - 8 * width);
}

static json_t *scalar_to_json(struct scalar_type type, uint64_t bits)
{
    if (type.class == BOOLEAN)
        return json_boolean(bits);
    if (type.class == REAL)
        return real_to_json(type.width == 4 ? get_f32(&bits) : get_f64(&bits));
    if (type.class == SIGNED)
        return json_integer(extend_sign(bits, type.width));
    return bits <= INT64_MAX ? json_integer((json_int_t)bits) : json_sprintf("%zu", bits);
}

static bool walk_value(struct walk *walk, uint64_t type, size_t depth, json_t **json);

static bool walk_array(struct walk *walk, size_t depth, json_t **json)
{
    uint64_t type, count;
    if (depth == MAX_NESTING)
        return fail(walk->err, ERR_UNSUPPORTED, "arrays are nested deeper than the limit of %d", MAX_NESTING);
    if (!walk_type(walk, &type) || !walk_number(walk, 8, &count))
        return false;
    if (json && !(*json = json_array()))
        return fail_memory(walk->err);
    for (uint64_t i = 0; i < count; i++) {
        json_t *item = NULL;
        const bool ok = walk_value(walk, type, depth + 1, json ? &item : NULL) &&
                        (!json || json_array_append(*json, item) == 0 || fail_memory(walk->err));
        json_decref(item);
        if (!ok)
            return false;
    }
    return true;
}

/* The caller releases `*json` even after a failure. */
static bool walk_value(struct walk *walk, uint64_t type, size_t depth, json_t **json)
{
    if (++walk->values > MAX_VALUES)
        return fail(walk->err, ERR_UNSUPPORTED, "the keys hold more values than the limit of %d", MAX_VALUES);
    if (type == GGUF_ARRAY)
        return walk_array(walk, depth, json);
    struct gguf_text text = {0};
    uint64_t bits = 0;
    if (!(type == GGUF_STRING ? walk_text(walk, &text)
                              : walk_number(walk, scalar_types[type].width, &bits)) ||
        !within_byte_limit(walk))
        return false;
    if (json)
        *json = type == GGUF_STRING ? text_to_json(text.bytes, text.length)
                                    : scalar_to_json(scalar_types[type], bits);
    return !json || *json || fail_memory(walk->err);
}

static bool add_member(json_t *object, struct gguf_text key, json_t *value, struct error *err)
{
    json_t *name = text_to_json(key.bytes, key.length);
    const size_t before = json_object_size(object);
    const bool added =
        name && json_object_setn(object, json_string_value(name), json_string_length(name), value) == 0;
    json_decref(name);
    if (!added)
        return fail_memory(err);
    return json_object_size(object) > before || fail(err, ERR_CORRUPT, "it stands twice");
}

static bool walk_key(struct walk *walk, struct gguf_key *key, json_t *metadata)
{
    key->start = walk->cursor.position;
    if (!walk_text(walk, &key->name) || !within_byte_limit(walk))
        return false;
    json_t *value = NULL;
    key->value_start = walk->cursor.position + sizeof(uint32_t);
    const bool ok = walk_type(walk, &key->type) && walk_value(walk, key->type, 0, metadata ? &value : NULL) &&
                    (!metadata || add_member(metadata, key->name, value, walk->err));
    json_decref(value);
    key->end = walk->cursor.position;
    return ok || fail_within(walk->err, "key '%.*s'", (int)min_u64(key->name.length, 200), key->name.bytes);
}

/* Nothing else tells the byte order: a version is small, so its low half is zero only when it is swapped. */
static bool read_version(struct cursor *cursor, struct error *err)
{
    uint64_t version;
    const uint8_t *magic = cursor_take(cursor, GGUF_MAGIC_BYTES, err);
    if (!magic || !cursor_uint(cursor, 4, &version, err))
        return false;
    if (memcmp(magic, GGUF_MAGIC, GGUF_MAGIC_BYTES) != 0)
        return fail(err, ERR_CORRUPT, "not a GGUF file; download or copy it again");
    cursor->big_endian = (version & 0xFFFF) == 0;
    if (cursor->big_endian)
        version = __builtin_bswap32(version);
    return (version >= OLDEST_VERSION && version <= GGUF_VERSION) ||
           fail(err, ERR_UNSUPPORTED, "GGUF version %zu is not supported, only versions %d and %d", version,
                OLDEST_VERSION, GGUF_VERSION);
}

static bool read_alignment(struct gguf_header *header, struct error *err)
{
    static const char name[] = "general.alignment";
    header->alignment = gguf_find(header, name) ? gguf_count(header, name, 0) : DEFAULT_ALIGNMENT;
    return (header->alignment && header->alignment <= MAX_ALIGNMENT) ||
           fail(err, ERR_CORRUPT, "%s is not a number from 1 to %d", name, MAX_ALIGNMENT);
}

bool gguf_read_header(struct gguf_header *header, struct source *source, json_t *metadata, struct error *err)
{
    *header = (struct gguf_header){.source = source};
    struct walk walk = {.cursor = {.data = source->map.data, .size = source->map.size}, .err = err};
    uint64_t key_count;
    if (!read_version(&walk.cursor, err) || !walk_number(&walk, 8, &header->tensor_count) ||
        !walk_number(&walk, 8, &key_count))
        return false;
    if (key_count > MAX_KEYS)
        return fail(err, ERR_UNSUPPORTED, "%zu keys are more than the limit of %d", key_count, MAX_KEYS);
    for (uint64_t i = 0; i < key_count; i++) {
        struct gguf_key key;
        if (!walk_key(&walk, &key, metadata) || !ARRAY_PUSH(&header->keys, err, key))
            return false;
    }
    header->tensor_list = walk.cursor;
    return read_alignment(header, err);
}

void gguf_free_header(struct gguf_header *header)
{
    free(header->keys.items);
    if (header->source)
        mapping_trim(&header->source->map);
}

bool gguf_read_text(struct cursor *cursor, struct gguf_text *text, struct error *err)
{
    struct walk walk = {.cursor = *cursor, .err = err};
    const bool ok = walk_text(&walk, text);
    *cursor = walk.cursor;
    return ok;
}

bool gguf_text_is(struct gguf_text text, const char *other)
{
    return text.length == strlen(other) && memcmp(text.bytes, other, text.length) == 0;
}

const struct gguf_key *gguf_find(const struct gguf_header *header, const char *name)
{
    for (size_t i = 0; i < header->keys.count; i++)
        if (gguf_text_is(header->keys.items[i].name, name))
            return &header->keys.items[i];
    return NULL;
}

static struct walk walk_from(const struct gguf_header *header, uint64_t start, uint64_t end,
                             struct error *err)
{
    return (struct walk){{header->tensor_list.data, end, start, header->tensor_list.big_endian}, .err = err};
}

uint64_t gguf_count(const struct gguf_header *header, const char *name, uint64_t fallback)
{
    const struct gguf_key *key = gguf_find(header, name);
    if (!key)
        return fallback;
    struct error ignored;
    struct walk walk = walk_from(header, key->value_start, key->end, &ignored);
    uint64_t type = key->type, length, bits;
    if (type == GGUF_ARRAY && !(walk_type(&walk, &type) && walk_number(&walk, 8, &length)))
        return fallback;
    const struct scalar_type scalar = scalar_types[type];
    if (!scalar.width || scalar.class > SIGNED || !walk_number(&walk, scalar.width, &bits))
        return fallback;
    return scalar.class == SIGNED && extend_sign(bits, scalar.width) < 0 ? fallback : bits;
}

struct gguf_text gguf_string(const struct gguf_header *header, const char *name)
{
    const struct gguf_key *key = gguf_find(header, name);
    if (!key || key->type != GGUF_STRING)
        return (struct gguf_text){"", 0};
    const uint64_t start = key->value_start + sizeof(uint64_t);
    return (struct gguf_text){(const char *)header->tensor_list.data + start, key->end - start};
}

const uint8_t *gguf_little_endian_keys(const struct gguf_header *header, struct arena *arena,
                                       struct error *err)
{
    uint8_t *copy = arena_copy(arena, header->tensor_list.data, header->tensor_list.position, err);
    for (size_t i = 0; copy && i < header->keys.count; i++) {
        struct gguf_key key = header->keys.items[i];
        struct walk walk = walk_from(header, key.start, key.end, err);
        walk.copy = copy;
        if (!walk_key(&walk, &key, NULL))
            return NULL;
    }
    return copy;
}
