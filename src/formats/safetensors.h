/* An 8-byte length, a JSON header of that length, then the tensors' bytes. */
#pragma once

#include "formats/format.h"

extern const struct format safetensors_format;

/* NULL for a dtype that the format does not have. */
const char *safetensors_dtype_name(enum dtype dtype);
