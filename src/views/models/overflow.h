#pragma once

#include "views/file.h"

/* As tensor_file(), but a read that turns a finite value into an f16 Inf logs the tensor's name. */
struct file weight_file(const char *name, const struct tensor *tensor, enum dtype dtype);
