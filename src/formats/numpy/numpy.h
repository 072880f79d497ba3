#pragma once

#include "formats/format.h"

extern const struct format npy_format, npz_format;
