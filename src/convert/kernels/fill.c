#include "convert/simd/simd.h"

#define FILL(family)                                   \
    do {                                               \
        void LEVELED(fill_##family)(struct kernels *); \
        LEVELED(fill_##family)(k);                     \
    } while (0)

KERNEL_FAMILY(level)
{
    FILL(casts);
    FILL(decode_iq);
    FILL(decode_k);
    FILL(decode_linear);
    FILL(decode_nonlinear);
    FILL(dequantise);
    FILL(digits);
    FILL(encode_affine);
    FILL(encode_legacy);
    FILL(encode_scaled);
    FILL(layout);
    FILL(measures);
}
