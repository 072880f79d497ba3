/* JSON for the values of a pickle that are not looked into: numbers, texts, paths, NumPy's scalars and
 * arrays. */
#pragma once

#include <jansson.h>

#include "formats/pytorch/value.h"

bool is_scalar(const struct value *value);
/* About the memory that its JSON takes beyond a number's. */
size_t scalar_bytes(const struct value *value);

/* The number or text that a NumPy scalar, a path or an enum stands for, else a copy of the value. Its text
 * may be in `text`. */
enum { PLAIN_TEXT_BYTES = 256 };
struct value plain_value(const struct value *value, char text[static PLAIN_TEXT_BYTES]);

/* These give NULL when out of memory. */
json_t *scalar_to_json(const struct value *value);
/* "<module.Class>" */
json_t *describe_object(const struct value *value);
