/* GPTQModel's zero points in the first GPTQ format. */
#pragma once

#include "schemes/weight.h"

/* If GPTQModel wrote the model, changes `zeros` to read what it meant. */
bool mend_gptqmodel_zeros(const struct weight *weight, struct packing *zeros, struct error *err);
