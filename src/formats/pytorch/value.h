/* What a pickle describes, as inert data: a graph that may share nodes and have cycles. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"

enum value_type {
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_BIG_INTEGER, /* `text` is two's complement, little-endian */
    VALUE_STRING,
    VALUE_BYTES,
    VALUE_GLOBAL,     /* `text` is "module.name", with a NUL */
    VALUE_PERSISTENT, /* a reference to something outside the pickle, by `id` */
    VALUE_LIST,       /* tuples and sets too */
    VALUE_DICT,       /* keys and values alternate */
    VALUE_OBJECT,
    VALUE_TENSOR, /* a reference that its container has resolved */
};

/* Small, since a tensor takes about ten. Texts point into the pickle's bytes. */
struct value {
    uint32_t type : 4;
    uint32_t being_visited : 1;
    uint32_t mark : 27; /* for the search for tensors */
    uint32_t count;     /* of bytes or items */
    union {
        int64_t integer;
        double real;
        const char *text;
        struct value **items;
        struct value *id;
        struct object *object;
        const struct tensor *tensor;
    };
};

/* A call or an instance that is never made. All but `callable` may be NULL. */
struct object {
    struct value *callable, *arguments, *state;
    struct value *contents; /* the list or dict that it was filled like */
};

/* What reading one checkpoint file has cost so far. Start from {0}. */
struct budget {
    uint64_t bytes, steps, metadata_bytes;
};

/* A step is about one opcode, and sorting or hashing a name costs many. */
enum { STEPS_PER_LOOKUP = 32 };

bool spend_bytes(struct budget *budget, uint64_t bytes, struct error *err);
bool spend_steps(struct budget *budget, uint64_t steps, struct error *err);

/* All of these take NULL and values of any type, and then find nothing. */

static inline bool value_is(const struct value *value, enum value_type type)
{
    return value && value->type == type;
}

bool value_equals(const struct value *value, const char *string);
/* False unless it is an integer that is not negative. */
bool value_to_count(const struct value *value, uint64_t *count);
struct value *list_item(const struct value *list, size_t index);
/* Takes time in proportion to the dict. */
struct value *dict_item(const struct value *dict, const char *key);
/* "" unless it is a global. */
const char *global_name(const struct value *value);
/* The name of an object's class or function, or "". */
const char *object_class(const struct value *value);
struct value *object_argument(const struct value *value, size_t index);
struct value *object_state(const struct value *value);

/* The integer that a string spells. */
int64_t decimal_of(const struct value *string);
/* Orders byte strings. */
int compare_texts(const char *a, size_t a_length, const char *b, size_t b_length);
