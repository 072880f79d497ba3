/* Finds where values stand in JSON text, which a parsed tree forgets. Checks no syntax, and stays in bounds
 * whatever the text is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct json_span {
    const char *start, *end;
};

/* The outermost value, after any byte order mark. */
struct json_span json_span_of(const char *text, size_t length);

/* Steps through an object or an array. Start with `container` alone. */
struct json_walk {
    struct json_span container;
    struct json_span key, value; /* an array's keys are empty */
};

bool json_walk_next(struct json_walk *walk);

bool json_span_is_object(struct json_span span);
/* True for the string `text`, written without escapes. */
bool json_span_is(struct json_span span, const char *text);
/* The value of an object's member; its `start` is NULL if there is none. */
struct json_span json_span_member(struct json_span object, const char *key);
