/* What a container, an object or a module holds, and under which keys. */
#pragma once

#include "formats/pytorch/contents.h"
#include "formats/pytorch/scalars.h"

struct member {
    const struct value *key; /* NULL in a sequence */
    struct value *value;
    uint32_t index;
    /* False for what a module's state_dict() leaves out. */
    bool in_state;
};

typedef bool member_fn(void *context, const struct member *member);

/* Stops when `visit` returns false. */
bool visit_members(struct contents *contents, const struct value *value, member_fn *visit, void *context,
                   struct error *err);

/* A member's key as Python's str() gives its plain_value(), or its index if that needs code to be run. */
struct key_text {
    const char *text;
    size_t length;
    char buffer[PLAIN_TEXT_BYTES];
};

void member_key(const struct member *member, struct key_text *out);
