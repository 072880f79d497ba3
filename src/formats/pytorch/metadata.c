#include "formats/pytorch/metadata.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/pytorch/members.h"
#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/scalars.h"

/* JSON cannot share, so what a pickle shares is repeated, within an allowance of memory that grows with the
 * pickle. What does not fit is replaced by a note, and never costs the user the tensors. */
enum {
    MAX_ALLOWANCE = 32 * MIB,
    MIN_ALLOWANCE = 64 * KIB,
    ALLOWANCE_PER_BYTE = 128,
    MAX_DEPTH = 64,
    /* About what jansson takes. */
    VISIT_COST = 4,
    SCALAR_COST = 48,
    KEY_COST = 80,
    CONTAINER_COST = 256,
};

static const char left_out[] = "<left out: past the limit of metadata>";

struct converting {
    struct contents *contents;
    int64_t allowance;
    size_t depth;
    struct error *err;
};

/* A container's members so far. It is an array as long as they have no keys. */
struct collecting {
    struct converting *c;
    int64_t floor; /* the allowance that is kept for the container's later siblings */
    json_t *json;
    size_t visited;
    bool is_full;
};

static bool convert_value(struct converting *c, struct value *value, int64_t floor, json_t **out);

static bool made(const struct converting *c, json_t *json, json_t **out)
{
    *out = json;
    return json || fail_memory(c->err);
}

/* Tensors leave nulls, so that the other items keep their indices. */
static bool append_item(struct collecting *into, size_t index, json_t *item)
{
    bool ok = true;
    for (; ok && json_array_size(into->json) < index; into->c->allowance -= sizeof(void *))
        ok = json_array_append_new(into->json, json_null()) == 0;
    return (ok && json_array_append(into->json, item) == 0) || fail_memory(into->c->err);
}

static bool set_item(struct collecting *into, const struct member *member, json_t *item)
{
    struct key_text key;
    member_key(member, &key);
    key.length = min_u64(key.length, MAX_NAME_BYTES);
    into->c->allowance -= KEY_COST + (int64_t)key.length;
    return scan_note(&(struct scan){.metadata = into->json}, key.text, key.length, json_incref(item),
                     into->c->err);
}

/* An object can have arguments by position and then attributes by name. */
static bool switch_to_keys(struct collecting *into)
{
    json_t *array = into->json;
    bool ok = made(into->c, json_object(), &into->json);
    for (size_t i = 0; ok && i < json_array_size(array); i++)
        if (!json_is_null(json_array_get(array, i)))
            ok = set_item(into, &(struct member){.index = i}, json_array_get(array, i));
    json_decref(array);
    return ok;
}

static bool store(struct collecting *into, const struct member *member, json_t *item)
{
    if (!into->json)
        into->c->allowance -= CONTAINER_COST;
    if (member->key && !json_is_object(into->json) && !switch_to_keys(into))
        return false;
    if (!into->json && !made(into->c, json_array(), &into->json))
        return false;
    return json_is_array(into->json) ? append_item(into, member->index, item) : set_item(into, member, item);
}

static bool collect(void *context, const struct member *member)
{
    struct collecting *into = context;
    struct converting *c = into->c;
    into->visited++;
    c->allowance -= VISIT_COST;
    const bool is_full = c->allowance < into->floor;
    json_t *item = NULL;
    /* No one member may take all that is left. */
    const bool ok =
        (is_full ? made(c, json_string(left_out), &item)
                 : convert_value(c, member->value, into->floor + (c->allowance - into->floor) / 8, &item)) &&
        (!item || store(into, member, item));
    json_decref(item);
    into->is_full = ok && is_full;
    return ok && !is_full;
}

static json_t *convert_empty(const struct value *value)
{
    if (value->type == VALUE_OBJECT)
        return describe_object(value);
    return value->type == VALUE_DICT ? json_object() : json_array();
}

static bool convert_members(struct converting *c, struct value *value, int64_t floor, json_t **out)
{
    struct collecting into = {c, .floor = floor};
    c->depth++;
    value->being_visited = true;
    const bool ok = visit_members(c->contents, value, collect, &into, c->err) || into.is_full;
    value->being_visited = false;
    c->depth--;
    *out = into.json;
    if (ok && !into.visited) {
        c->allowance -= CONTAINER_COST + (int64_t)strlen(object_class(value));
        return made(c, convert_empty(value), out);
    }
    /* A device or an enum is best shown as its one argument. */
    if (value->type == VALUE_OBJECT && into.visited == 1 && json_array_size(into.json) == 1) {
        *out = json_incref(json_array_get(into.json, 0));
        json_decref(into.json);
    }
    return ok;
}

/* OmegaConf, which Hydra and fairseq keep settings in, wraps every one in a node with its type and parent. */
static struct value *without_omegaconf_node(struct value *value)
{
    enum { MAX_FIELDS = 8 };
    const struct value *state = object_state(value);
    if (!state || state->count > 2 * MAX_FIELDS || !starts_with(object_class(value), "omegaconf."))
        return value;
    struct value *content = dict_item(state, "_content"), *setting = dict_item(state, "_val");
    return content ? content : setting ? setting : value;
}

/* Leaves NULL for a tensor, and for a container of nothing else. The caller frees `out` even on failure. */
static bool convert_value(struct converting *c, struct value *value, int64_t floor, json_t **out)
{
    value = without_omegaconf_node(value);
    if (is_tensor(value))
        return true;
    if (value->being_visited || c->depth == MAX_DEPTH) {
        c->allowance -= 2 * (int64_t)SCALAR_COST;
        return made(c, json_string(value->being_visited ? "<cycle>" : left_out), out);
    }
    if (!is_scalar(value))
        return convert_members(c, value, floor, out);
    const int64_t cost = SCALAR_COST + (int64_t)scalar_bytes(value);
    const bool fits = cost <= c->allowance - floor + (int64_t)KIB;
    c->allowance -= fits ? cost : 2 * (int64_t)SCALAR_COST;
    return made(c, fits ? scalar_to_json(value) : json_string(left_out), out);
}

bool add_metadata(struct contents *contents, const struct value *name, struct error *err)
{
    struct budget *budget = contents->pickles.budget;
    const uint64_t allowance = min_u64(MIN_ALLOWANCE + ALLOWANCE_PER_BYTE * contents->pickles.pickled_bytes,
                                       MAX_ALLOWANCE - min_u64(budget->metadata_bytes, MAX_ALLOWANCE));
    struct converting c = {contents, (int64_t)allowance, .err = err};
    json_t *json = NULL;
    bool ok = convert_value(&c, contents->root, 0, &json);
    budget->metadata_bytes += allowance - c.allowance;
    if (ok && json && name)
        ok = scan_note(contents->scan, name->text, name->count, json_incref(json), err);
    else if (ok && json_is_object(json))
        ok = json_object_update(contents->scan->metadata, json) == 0 || fail_memory(err);
    else if (ok && json)
        ok = scan_note(contents->scan, "value", strlen("value"), json_incref(json), err);
    json_decref(json);
    return ok;
}
