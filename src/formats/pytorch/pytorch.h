#pragma once

#include "formats/format.h"

extern const struct format pytorch_format;
