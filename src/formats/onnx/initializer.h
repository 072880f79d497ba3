#pragma once

#include "formats/format.h"
#include "formats/onnx/wire.h"

/* Adds the TensorProto that `field` holds, or skips it with the reason. */
bool scan_initializer(struct scan *scan, const struct field *field, struct error *err);
bool skip_initializer(struct scan *scan, const struct field *field, const char *reason, struct error *err);
/* Skips the SparseTensorProto that `field` holds. */
bool scan_sparse_initializer(struct scan *scan, const struct field *field, struct error *err);
