/* The tables of the IQ formats. An entry is 4 or 8 signed bytes, the first weight in the lowest. */
#pragma once

#include <stdint.h>

/* -1, 0 or 1, in eighths. */
extern const uint64_t iq1_codebook[2048];

/* Magnitudes, none of them zero. */
extern const uint64_t iq2_xxs_codebook[256], iq2_xs_codebook[512], iq2_s_codebook[1024];
extern const uint32_t iq3_xxs_codebook[256], iq3_s_codebook[512];

/* Byte i is all ones where bit i of the index is set. */
extern const uint64_t bit_masks[256];
/* The same for seven bits, and an eighth that makes the number of set bits even. */
extern const uint64_t even_bit_masks[128];
