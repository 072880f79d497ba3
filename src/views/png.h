/* A PNG of 256 colours whose size follows from its width and height: libpng promises no size. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PNG_COMMENT_BYTES = 96 };

struct picture {
    size_t width, height; /* from 1 to 65,534 */
    uint8_t *pixels;      /* indices of the palette, row by row */
    uint8_t palette[256][3];
    char comment[PNG_COMMENT_BYTES + 1];
};

size_t png_size(size_t width, size_t height);
void png_write(const struct picture *picture, uint8_t *out);
