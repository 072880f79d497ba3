#pragma once

#include "formats/format.h"
#include "formats/onnx/wire.h"

/* In these, `field` holds a TensorProto. A `name` that is not NULL stands in for the tensor's own. */

/* Adds the tensor, or skips it: for `obstacle` if that is not NULL, or for a reason of its own. */
bool scan_initializer(struct scan *scan, const struct field *field, const struct span *name,
                      const char *obstacle, struct error *err);
/* Adds the number of its elements to `total`. */
bool count_elements(const struct field *field, bool only_floats, double *total, struct error *err);

/* Skips the SparseTensorProto that `field` holds. */
bool scan_sparse_initializer(struct scan *scan, const struct field *field, struct error *err);
