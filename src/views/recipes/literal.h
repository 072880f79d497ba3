/* Numbers that a recipe spells out, as the bytes of a scalar dtype. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "convert/dtype.h"

/* Writes an array's elements to `out`, which is zeroed. Fails for one that the dtype cannot hold; floats are
 * rounded to nearest even. */
bool encode_literals(const json_t *values, enum dtype dtype, uint8_t *out, struct error *err);

/* Scripts that write JSON give 32.0 for 64 / 2, and people type 1e6. */
bool whole_number(const json_t *value, int64_t *out);
