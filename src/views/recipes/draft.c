#include "views/recipes/draft.h"

#include "views/recipes/literal.h"
#include "views/recipes/nearest.h"

json_t *draft_member(struct draft *draft, const char *key)
{
    draft->key = key;
    return json_object_get(draft->object, key);
}

bool draft_allow_keys(struct draft *draft, const char *const *keys)
{
    json_t *value;
    json_object_foreach (draft->object, draft->key, value) {
        const char *const *known = keys;
        while (*known && strcmp(*known, draft->key) != 0)
            known++;
        if (*known)
            continue;
        struct nearest nearest = nearest_to(draft->key);
        for (known = keys; *known; known++)
            nearest_offer(&nearest, *known);
        return fail(draft->err, ERR_USAGE, "the key " QUOTED " is unknown here; the nearest are: %s",
                    draft->key, nearest_names(&nearest).text);
    }
    return true;
}

bool draft_dtype(struct draft *draft, enum dtype *out)
{
    const json_t *value = draft_member(draft, "dtype");
    const char *name = json_string_value(value);
    const bool is_text = name && strlen(name) == json_string_length(value);
    if (!value || (is_text && dtype_from_name(name, out)))
        return true;
    if (!is_text)
        return fail(draft->err, ERR_USAGE, "\"dtype\" must be a string such as \"f32\"");
    struct nearest nearest = nearest_to(name);
    for (enum dtype dtype = 0; dtype < DT_COUNT; dtype++)
        nearest_offer(&nearest, dtypes[dtype].name);
    return fail(draft->err, ERR_USAGE, "the dtype " QUOTED " is unknown; the nearest are: %s", name,
                nearest_names(&nearest).text);
}

bool draft_integer(const struct draft *draft, const json_t *value, int64_t least, uint64_t most,
                   uint64_t *out)
{
    int64_t integer = 0;
    const bool is_whole = whole_number(value, &integer);
    *out = integer;
    if (!is_whole)
        return fail(draft->err, ERR_USAGE, "\"%s\" needs an integer from %zd to %zu", draft->key, least,
                    most);
    return (integer >= least && integer <= (int64_t)most) ||
           fail(draft->err, ERR_USAGE, "\"%s\" has %zd, which is outside %zd to %zu", draft->key, integer,
                least, most);
}
