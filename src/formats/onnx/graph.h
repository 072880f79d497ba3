#pragma once

#include "formats/format.h"
#include "formats/onnx/wire.h"

/* Adds the tensors of the GraphProto that `field` holds. */
bool scan_graph(struct scan *scan, const struct field *field, struct error *err);
