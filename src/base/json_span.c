#include "base/json_span.h"

#include <string.h>

#include "base/json.h"

static const char *skip_any(const char *at, const char *end, const char *bytes)
{
    while (at < end && *at && strchr(bytes, *at))
        at++;
    return at;
}

static struct json_span next_value(const char *at, const char *end)
{
    const char *start = at = skip_any(at, end, " \t\r\n,:");
    for (long depth = 0; at < end && (at == start || depth > 0); at += json_token_length(at, end - at))
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    return (struct json_span){start, at};
}

struct json_span json_span_of(const char *text, size_t length)
{
    return next_value(skip_any(text, text + length, "\xEF\xBB\xBF"), text + length);
}

bool json_walk_next(struct json_walk *walk)
{
    if (walk->container.end - walk->container.start < 2)
        return false;
    const char *at = walk->value.end ? walk->value.end : walk->container.start + 1;
    const char *end = walk->container.end - 1;
    walk->key = json_span_is_object(walk->container) ? next_value(at, end) : (struct json_span){at, at};
    walk->value = next_value(walk->key.end, end);
    return walk->value.start < walk->value.end;
}

bool json_span_is_object(struct json_span span)
{
    return span.start != span.end && *span.start == '{' && span.end[-1] == '}';
}

bool json_span_is(struct json_span span, const char *text)
{
    const size_t length = strlen(text);
    return (size_t)(span.end - span.start) == length + 2 && *span.start == '"' &&
           memcmp(span.start + 1, text, length) == 0;
}

struct json_span json_span_member(struct json_span object, const char *key)
{
    for (struct json_walk walk = {.container = object}; json_walk_next(&walk);)
        if (json_span_is(walk.key, key))
            return walk.value;
    return (struct json_span){0};
}
