/* Which codes share a scale, for the schemes whose scales are a grid over the weight's last two axes. */
#pragma once

#include "schemes/weight.h"

/* Sets the scales and the axes of `scaling` from a part. `layout` comes with `bits` (0 for any) and
 * `is_float`, and leaves with what the config says of zeros and an index. */
bool fit_grid(const struct weight *weight, size_t part, const struct shape *shape, struct layout *layout,
              struct scaling *scaling, struct error *err);
