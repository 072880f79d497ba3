#pragma once

#include "tensor/catalog.h"

/* Fills `fused` with the linear layers of `from` that share an input, joined along their outputs.
 * `from` is sorted by name. Layers that do not fit together are left out. */
bool fuse_layers(struct catalog *fused, const struct catalog *from, struct error *err);
