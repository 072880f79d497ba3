/* Codes of 1 to 8 bits, packed into a little-endian stream of bits. */
#pragma once

#include <stdint.h>

/* This many codes are whole 32-bit words at any width. */
enum { FIELD_BLOCK = 32 };

/* Which codes the nibbles of a word hold, lowest first. Other widths are always in order. */
enum field_order {
    FIELDS_IN_ORDER,    /* 0 1 2 3 4 5 6 7 */
    FIELDS_SWAPPED,     /* 1 0 3 2 5 4 7 6 */
    FIELDS_INTERLEAVED, /* 0 2 4 6 1 3 5 7 */
};

/* The place of code `i` in the stream, for an integer or a vector of them. */
#define FIELD_PLACE(order, i)                                                        \
    ((order) == FIELDS_SWAPPED       ? (i) ^ 1                                       \
     : (order) == FIELDS_INTERLEAVED ? ((i) >> 3 << 3 | ((i)&7) >> 1 | ((i)&1) << 2) \
                                     : (i))

struct bit_fields {
    uint8_t bits, order;
    uint8_t increment; /* added to each code, which wraps around */
    uint8_t offset;    /* taken from it after that */
};
