#include "views/recipes/recipe_file.h"

#include <xxhash.h>

#include "base/json_span.h"
#include "views/recipes/literal.h"
#include "views/recipes/tensor_segments.h"

/* Room for 100,000 segments. */
#define MAX_RECIPE_BYTES (8 * MIB)
#define NOWHERE SIZE_MAX

/* Where a mistake is. */
struct place {
    size_t file, segment;
    const char *key;
};

static bool read_scalar_dtype(struct draft *draft, enum dtype *dtype)
{
    *dtype = DT_COUNT;
    return draft_dtype(draft, dtype) &&
           ((*dtype != DT_COUNT && dtypes[*dtype].class != CLASS_BLOCK) ||
            fail(draft->err, ERR_USAGE, "values and fills need a scalar \"dtype\" such as \"i32\""));
}

static bool require_whole_bytes(const struct draft *draft, enum dtype dtype, uint64_t count)
{
    return count % dtypes[dtype].block_elems == 0 ||
           fail(draft->err, ERR_USAGE, "%zu elements of %s end inside a byte; give a multiple of %u", count,
                dtypes[dtype].name, dtypes[dtype].block_elems);
}

static bool add_literal(struct draft *draft, enum segment_kind kind, enum dtype dtype, const json_t *values,
                        uint64_t count)
{
    draft->key = segment_keys[kind];
    uint8_t *bytes = allocate(dtype_bytes(dtype, json_array_size(values)), 1, draft->err);
    const bool ok = bytes && encode_literals(values, dtype, bytes, draft->err) &&
                    layout_add_literal(draft->layout, kind, dtype, bytes, count, draft->err);
    free(bytes);
    return ok;
}

static bool add_values(struct draft *draft)
{
    enum dtype dtype;
    const json_t *values = draft_member(draft, "values");
    if (!json_is_array(values))
        return fail(draft->err, ERR_USAGE, "\"values\" must be a list");
    return read_scalar_dtype(draft, &dtype) && require_whole_bytes(draft, dtype, json_array_size(values)) &&
           add_literal(draft, SEGMENT_VALUES, dtype, values, json_array_size(values));
}

static bool add_fill(struct draft *draft)
{
    enum dtype dtype;
    uint64_t count;
    if (!read_scalar_dtype(draft, &dtype) ||
        !draft_integer(draft, draft_member(draft, "count"), 0, MAX_ELEMS, &count))
        return false;
    json_t *block = json_array();
    bool ok = require_whole_bytes(draft, dtype, count);
    for (size_t i = 0; ok && i < dtypes[dtype].block_elems; i++)
        ok = json_array_append(block, json_object_get(draft->object, "fill")) == 0 || fail_memory(draft->err);
    ok = ok && add_literal(draft, SEGMENT_FILL, dtype, block, count);
    json_decref(block);
    return ok;
}

static bool add_alignment(struct draft *draft)
{
    uint64_t alignment;
    return draft_integer(draft, draft_member(draft, "align"), 1, MAX_ELEMS, &alignment) &&
           layout_add_padding(draft->layout, alignment, draft->err);
}

static bool add_segment(struct draft *draft)
{
    static const struct {
        bool (*add)(struct draft *);
        const char *keys[7];
    } kinds[SEGMENT_KINDS] = {
        [SEGMENT_VALUES] = {add_values, {"values", "dtype"}},
        [SEGMENT_FILL] = {add_fill, {"fill", "count", "dtype"}},
        [SEGMENT_ALIGN] = {add_alignment, {"align"}},
        [SEGMENT_TENSOR] = {add_tensor_segments, {"tensor", "slice", "reshape", "permute", "dtype"}},
        [SEGMENT_CONCAT] = {add_concat_segment, {"concat", "axis", "slice", "reshape", "permute", "dtype"}},
    };
    static const char *const any_key[] = {"tensor", "concat", "values", "fill",    "align",   "dtype",
                                          "count",  "axis",   "slice",  "reshape", "permute", NULL};
    size_t found = 0, kind = 0;
    for (size_t i = 0; i < SEGMENT_KINDS; i++) {
        if (json_object_get(draft->object, segment_keys[i])) {
            found++;
            kind = i;
        }
    }
    if (found == 1)
        return draft_allow_keys(draft, kinds[kind].keys) && kinds[kind].add(draft);
    return draft_allow_keys(draft, any_key) && fail(draft->err, ERR_USAGE,
                                                    "a segment is an object with exactly one of \"tensor\", "
                                                    "\"concat\", \"values\", \"fill\" and \"align\"");
}

static bool add_file(struct recipes *recipes, const char *name, const json_t *segments, struct place *place,
                     struct error *err)
{
    struct layout *layout = layout_new(recipes, name, err);
    if (!layout || !(json_is_array(segments) || fail(err, ERR_USAGE, "it must be a list of segments")))
        return fail_within(err, "file " QUOTED, name);
    for (size_t i = 0; i < json_array_size(segments); i++) {
        struct draft draft = {recipes, layout, json_array_get(segments, i), .err = err};
        if (!add_segment(&draft)) {
            *place = (struct place){place->file, i, draft.key};
            return fail_within(err, "file " QUOTED ", segment %zu", name, i + 1);
        }
    }
    return layout_finish(layout, err);
}

static bool check_outline(struct draft *draft)
{
    if (!json_is_object(draft->object))
        return fail(draft->err, ERR_USAGE, "a recipe is an object: {\"version\": 1, \"files\": {...}}");
    if (!draft_allow_keys(draft, (const char *[]){"version", "files", NULL}))
        return false;
    if (json_number_value(draft_member(draft, "version")) != 1)
        return fail(draft->err, ERR_USAGE, "\"version\" must be 1");
    return json_object_size(draft_member(draft, "files")) ||
           fail(draft->err, ERR_USAGE, "\"files\" must be an object that names at least one file");
}

static bool add_files(struct recipes *recipes, json_t *recipe, struct place *place, struct error *err)
{
    struct draft draft = {recipes, .object = recipe, .err = err};
    if (!check_outline(&draft)) {
        place->key = draft.key;
        return false;
    }
    const char *name;
    json_t *segments;
    place->file = 0;
    json_object_foreach (json_object_get(recipe, "files"), name, segments) {
        if (!add_file(recipes, name, segments, place, err))
            return false;
        place->file++;
    }
    return true;
}

static struct json_walk item_at(struct json_span container, size_t index)
{
    struct json_walk walk = {.container = container};
    while (json_walk_next(&walk) && index > 0)
        index--;
    return walk;
}

/* The innermost thing at `place` that the text can be seen to have. */
static const char *find_place(struct json_span object, const struct place *place)
{
    const struct json_span files = json_span_member(object, "files");
    if (place->file != NOWHERE && files.start) {
        const struct json_walk file = item_at(files, place->file);
        if (place->segment == NOWHERE)
            return file.key.start;
        object = item_at(file.value, place->segment).value;
    }
    for (struct json_walk walk = {.container = object}; place->key && json_walk_next(&walk);)
        if (json_span_is(walk.key, place->key))
            return walk.key.start;
    return object.start;
}

static void prefix_place(const struct source *source, const struct place *place, struct error *err)
{
    const char *text = (const char *)source->map.data;
    const char *found = find_place(json_span_of(text, source->map.size), place);
    size_t line = 1, column = 1;
    for (const char *at = text; found && at < found; at++) {
        const bool starts_character = (*at & 0xC0) != 0x80 && !(at == text && *at == '\xEF');
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + starts_character;
    }
    prefix_error(err, "%s: line %zu, column %zu", source->path, line, column);
}

static struct source *open_recipe(struct recipes *recipes, const char *path, struct error *err)
{
    struct sources *sources = &recipes->checkpoint->sources;
    const size_t known = sources->list.count;
    struct source *source = sources_open(sources, path, err);
    if (!source)
        return NULL;
    source->is_setting |= sources->list.count > known;
    if ((recipes->text_bytes += source->map.size) <= MAX_RECIPE_BYTES)
        return source;
    set_error(err, ERR_UNSUPPORTED, "%s: the recipes come to more than the limit of %zu MiB", path,
              MAX_RECIPE_BYTES / MIB);
    return NULL;
}

bool add_recipe_file(struct recipes *recipes, const char *path, struct error *err)
{
    struct source *source = open_recipe(recipes, path, err);
    json_t *recipe = source ? source_json(source, JSON_REJECT_DUPLICATES, err) : NULL;
    if (!recipe)
        return false;
    struct place place = {NOWHERE, NOWHERE, NULL};
    const bool ok = add_files(recipes, recipe, &place, err);
    if (!ok)
        prefix_place(source, &place, err);
    json_decref(recipe);
    /* A source's fingerprint samples only its ends. */
    recipes->digest = XXH3_64bits_withSeed(source->map.data, source->map.size, recipes->digest);
    return ok && source_check(source, err);
}
