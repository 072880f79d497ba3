/* The segments that hold tensors: selected, perhaps joined, then sliced, reshaped, permuted and converted. */
#pragma once

#include "views/recipes/draft.h"

bool add_tensor_segments(struct draft *draft);
bool add_concat_segment(struct draft *draft);
