/* Numbers as text of a fixed width, right-aligned and with no NUL. printf is too slow for whole tensors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { F64_WIDTH = 24 };

/* "% .16e", the fewest digits that tell all values apart, with three in the exponent. Each value's text
 * starts `pitch` bytes after the one before. */
void format_f64s(char *out, size_t pitch, const uint8_t *values, size_t count);

/* The number must fit. */
void format_integer(char *out, size_t width, uint64_t magnitude, bool negative);
