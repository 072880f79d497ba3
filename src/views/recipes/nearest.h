/* The valid names that are most like a mistyped one. */
#pragma once

#include "base/text.h"

enum { NEAREST_COUNT = 3, PAIR_BUCKETS = 512 };

struct nearest {
    uint8_t pairs[PAIR_BUCKETS];
    size_t length;
    struct {
        const char *name;
        double likeness;
    } best[NEAREST_COUNT];
};

struct nearest nearest_to(const char *wanted);
/* Linear in the name, which must outlive `nearest`. */
void nearest_offer(struct nearest *nearest, const char *name);
struct name_list nearest_names(const struct nearest *nearest);
