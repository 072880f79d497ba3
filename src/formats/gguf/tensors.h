#pragma once

#include "formats/format.h"
#include "formats/gguf/header.h"

/* Adds the tensors of one file, which need not be `scan->source`. */
bool gguf_scan_tensors(const struct scan *scan, const struct gguf_header *header, struct error *err);
