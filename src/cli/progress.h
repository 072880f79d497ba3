/* A bar with the rate and the time left, on standard error if that is a terminal. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* One that is all zeros shows nothing. */
struct progress {
    uint64_t total_bytes;
    _Atomic uint64_t done_bytes, next_draw_ms;
    uint64_t start_ms;
    bool visible;
};

void progress_start(struct progress *progress, uint64_t total_bytes);
/* From any thread. */
void progress_add(struct progress *progress, uint64_t bytes);
/* Clears the bar's line. */
void progress_end(struct progress *progress);
