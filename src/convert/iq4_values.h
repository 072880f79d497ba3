/* The codebook of iq4_nl and iq4_xs: a constant of ggml's format. */
#pragma once

static const float iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
