#include "formats/pytorch/members.h"

#include <inttypes.h>

#include "base/text.h"
#include "formats/pytorch/rebuild.h"

struct visiting {
    struct contents *contents;
    member_fn *visit;
    void *context;
    struct error *err;
};

/* Which entries of a dict are passed on, and as what. */
enum role { HIDDEN, ATTRIBUTE, STATE };
typedef enum role role_fn(const json_t *names, const struct value *key, const struct value *value);

static bool is_among(const json_t *names, const struct value *key)
{
    return key->type == VALUE_STRING && key->count <= MAX_NAME_BYTES &&
           json_object_getn(names, key->text, key->count);
}

static enum role role_unless_listed(const json_t *names, const struct value *key, const struct value *value)
{
    (void)value;
    return names && is_among(names, key) ? HIDDEN : STATE;
}

/* `names` are a scripted module's parameters and buffers. Quantized layers keep theirs in _packed_params. */
static enum role role_in_module(const json_t *names, const struct value *key, const struct value *value)
{
    if (is_among(names, key) || starts_with(object_class(value), "__torch__") ||
        value_equals(key, "_packed_params"))
        return STATE;
    return key->type == VALUE_STRING && key->count && key->text[0] == '_' ? HIDDEN : ATTRIBUTE;
}

static bool spend_on(const struct visiting *v, const struct value *container)
{
    return spend_steps(v->contents->pickles.budget, container->count, v->err);
}

static bool visit_dict(const struct visiting *v, const struct value *dict, role_fn *role_of,
                       const json_t *names)
{
    if (!value_is(dict, VALUE_DICT))
        return true;
    if (!spend_on(v, dict))
        return false;
    for (size_t i = 0; i < dict->count; i += 2) {
        const enum role role = role_of(names, dict->items[i], dict->items[i + 1]);
        if (role != HIDDEN &&
            !v->visit(v->context, &(struct member){dict->items[i], dict->items[i + 1], i / 2, role == STATE}))
            return false;
    }
    return true;
}

static bool visit_container(const struct visiting *v, const struct value *container)
{
    if (!value_is(container, VALUE_LIST))
        return visit_dict(v, container, role_unless_listed, NULL);
    if (!spend_on(v, container))
        return false;
    for (size_t i = 0; i < container->count; i++)
        if (!v->visit(v->context, &(struct member){NULL, container->items[i], i, true}))
            return false;
    return true;
}

static bool visit_buffers(const struct visiting *v, const struct value *attributes)
{
    const struct value *transient = dict_item(attributes, "_non_persistent_buffers_set"), *name;
    json_t *names = json_object();
    bool ok = names || fail_memory(v->err);
    for (size_t i = 0; ok && (name = list_item(transient, i)) && name->type == VALUE_STRING; i++)
        ok = spend_steps(v->contents->pickles.budget, STEPS_PER_LOOKUP + name->count, v->err) &&
             (json_object_setn_new_nocheck(names, name->text, name->count, json_true()) == 0 ||
              fail_memory(v->err));
    ok = ok && visit_dict(v, dict_item(attributes, "_buffers"), role_unless_listed, names);
    json_decref(names);
    return ok;
}

/* In the order of state_dict(). */
static bool visit_module(const struct visiting *v, const struct value *attributes)
{
    return visit_container(v, dict_item(attributes, "_parameters")) && visit_buffers(v, attributes) &&
           visit_container(v, dict_item(attributes, "_modules")) &&
           visit_dict(v, attributes, role_in_module, NULL);
}

static bool visit_attributes(const struct visiting *v, const struct value *attributes, const char *class)
{
    const json_t *script_names = json_object_get(v->contents->script_classes, class);
    if (script_names)
        return visit_dict(v, attributes, role_in_module, script_names);
    if (!spend_on(v, attributes))
        return false;
    return dict_item(attributes, "_parameters") && dict_item(attributes, "_modules")
               ? visit_module(v, attributes)
               : visit_container(v, attributes);
}

/* A class with __slots__ has a pair as its state: its __dict__ or None, and its slots. */
static bool has_slots(const struct value *state)
{
    return value_is(list_item(state, 1), VALUE_DICT) && state->count == 2 &&
           (state->items[0]->type == VALUE_NONE || state->items[0]->type == VALUE_DICT);
}

static bool visit_state(const struct visiting *v, struct value *state, const char *class)
{
    if (value_is(state, VALUE_DICT))
        return visit_attributes(v, state, class);
    if (has_slots(state))
        return visit_container(v, state->items[0]) && visit_container(v, state->items[1]);
    if (value_is(state, VALUE_LIST))
        return visit_container(v, state);
    return !state || v->visit(v->context, &(struct member){NULL, state, 0, true});
}

bool visit_members(struct contents *contents, const struct value *value, member_fn *visit, void *context,
                   struct error *err)
{
    const struct visiting v = {contents, visit, context, err};
    if (value->type != VALUE_OBJECT)
        return visit_container(&v, value);
    if (is_tensor(value))
        return visit_state(&v, wrapped_parts(value), "");
    const struct object *object = value->object;
    return visit_container(&v, object->arguments) && visit_container(&v, object->contents) &&
           visit_state(&v, object->state, object_class(value));
}

/* The fewest digits that read back as the same number. */
static int format_real(char *out, size_t size, double real)
{
    if (real > -1e16 && real < 1e16 && real == (double)(int64_t)real)
        return snprintf(out, size, "%.1f", real);
    int length = 0;
    for (int digits = 15; digits <= 17; digits++) {
        length = snprintf(out, size, "%.*g", digits, real);
        if (strtod(out, NULL) == real)
            break;
    }
    return length;
}

/* As snprintf(); too long for a key that has no simple spelling. */
static size_t format_scalar(char *out, size_t size, const struct value *key)
{
    switch (key->type) {
    case VALUE_NONE: return snprintf(out, size, "None");
    case VALUE_BOOL: return snprintf(out, size, "%s", key->integer ? "True" : "False");
    case VALUE_INTEGER: return snprintf(out, size, "%" PRId64, key->integer);
    case VALUE_REAL: return format_real(out, size, key->real);
    case VALUE_STRING: return snprintf(out, size, "'%.*s'", (int)min_u64(key->count, size), key->text);
    case VALUE_GLOBAL: return snprintf(out, size, "%s", key->text);
    default: return size;
    }
}

static size_t format_tuple(char *out, size_t size, const struct value *tuple)
{
    size_t length = snprintf(out, size, "(");
    for (size_t i = 0; i < tuple->count && length < size; i++) {
        char text[PLAIN_TEXT_BYTES];
        const struct value item = plain_value(tuple->items[i], text);
        length += snprintf(out + length, size - length, "%s", i ? ", " : "");
        if (length < size)
            length += format_scalar(out + length, size - length, &item);
    }
    return length < size
               ? length + snprintf(out + length, size - length, "%s", tuple->count == 1 ? ",)" : ")")
               : size;
}

void member_key(const struct member *member, struct key_text *out)
{
    const struct value key = member->key ? plain_value(member->key, out->buffer)
                                         : (struct value){VALUE_INTEGER, .integer = member->index};
    if (key.type == VALUE_STRING || key.type == VALUE_BYTES) {
        out->text = key.text;
        out->length = key.count;
        return;
    }
    const size_t size = sizeof out->buffer;
    out->text = out->buffer;
    out->length = (key.type == VALUE_LIST ? format_tuple : format_scalar)(out->buffer, size, &key);
    if (out->length >= size)
        out->length = snprintf(out->buffer, size, "%" PRIu32, member->index);
}
