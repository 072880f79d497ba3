#pragma once

#include "formats/format.h"

extern const struct format onnx_format;
