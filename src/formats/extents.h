/* The byte ranges of a file's tensors, for formats in which no two may share a byte. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct extent {
    uint64_t begin, end;
};

/* Start from {0}, and free() the list's items. */
struct extents {
    ARRAY_OF(struct extent) list;
};

bool extents_add(struct extents *extents, struct extent extent, struct error *err);
bool extents_refuse_overlaps(struct extents *extents, struct error *err);
