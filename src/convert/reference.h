/* Plain C that defines each scalar conversion. It serves the portable level and is what the others must
 * equal. */
#pragma once

#include "convert/kernels.h"

float f16_to_f32(uint16_t bits);
uint16_t f32_to_f16(float value);

void fill_reference(struct kernels *k);
