/* ggml's block layouts. Every field is bytes, so a block is valid at any address; two-byte scales are f16. */
#pragma once

#include <stdint.h>

struct q1_0 {
    uint8_t scale[2], signs[16];
};
struct q2_0 {
    uint8_t scale[2], codes[16];
};
struct q4_0 {
    uint8_t scale[2], nibbles[16];
};
struct q4_1 {
    uint8_t scale[2], min[2], nibbles[16];
};
struct q5_0 {
    uint8_t scale[2], high_bits[4], nibbles[16];
};
struct q5_1 {
    uint8_t scale[2], min[2], high_bits[4], nibbles[16];
};
struct q8_0 {
    uint8_t scale[2], codes[32];
};
struct q8_1 {
    uint8_t scale[2], sum[2], codes[32];
};
struct q2_k {
    uint8_t sub_scales[16], codes[64], scale[2], min_scale[2];
};
struct q3_k {
    uint8_t high_bits[32], codes[64], sub_scales[12], scale[2];
};
struct q4_k {
    uint8_t scale[2], min_scale[2], sub_scales[12], nibbles[128];
};
struct q5_k {
    uint8_t scale[2], min_scale[2], sub_scales[12], high_bits[32], nibbles[128];
};
struct q6_k {
    uint8_t nibbles[128], high_bits[64], sub_scales[16], scale[2];
};
struct q8_k {
    uint8_t scale[4], codes[256], sums[32];
};
struct iq1_s {
    uint8_t scale[2], indices[32], high[16];
};
struct iq1_m {
    uint8_t indices[32], high[16], sub_scales[8];
};
struct iq2_xxs {
    uint8_t scale[2], groups[64];
};
struct iq2_xs {
    uint8_t scale[2], codes[64], sub_scales[8];
};
struct iq2_s {
    uint8_t scale[2], indices[32], signs[32], high[8], sub_scales[8];
};
struct iq3_xxs {
    uint8_t scale[2], indices[64], groups[32];
};
struct iq3_s {
    uint8_t scale[2], indices[64], high[8], signs[32], sub_scales[4];
};
struct iq4_nl {
    uint8_t scale[2], nibbles[16];
};
struct iq4_xs {
    uint8_t scale[2], sub_scales_high[2], sub_scales_low[4], nibbles[128];
};
struct tq1_0 {
    uint8_t trits[48], last_trits[4], scale[2];
};
struct tq2_0 {
    uint8_t codes[64], scale[2];
};
struct mxfp4 {
    uint8_t exponent, nibbles[16];
};
struct nvfp4 {
    uint8_t sub_scales[4], nibbles[32];
};
