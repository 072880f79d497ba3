/* A tensor whose values are a repeated field of a message, packed or not. They are decoded as they are read.
 */
#pragma once

#include "formats/onnx/wire.h"
#include "source/source.h"
#include "tensor/tensor.h"

struct repeated_field {
    struct source *source;
    struct span message;
    unsigned number;
    enum wire_type type; /* of one value */
};

/* A value gives the low bytes of an element, of half a complex one, or of a pair of 4-bit ones. A long field
 * with the wrong number of values fails when it is read, since counting would read it all. */
const struct tensor *tensor_repeated(struct arena *arena, const struct repeated_field *field,
                                     enum dtype dtype, const struct shape *shape, struct error *err);
