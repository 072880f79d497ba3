/* A small file that takes a whole tensor to compute. It is one tile of the cache, so that happens once. */
#pragma once

#include "views/file.h"

/* Writes all `size` bytes of the file. */
typedef bool summarise_fn(const struct tensor *tensor, uint8_t *out, size_t size, struct error *err);

/* For a file whose subject is the tensor. */
bool read_summary(const struct file *file, summarise_fn *summarise, uint64_t offset, size_t length,
                  uint8_t *out, struct error *err);
