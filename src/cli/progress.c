#include "cli/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/bytes.h"

enum { DRAW_EVERY_MS = 100, BAR_WIDTH = 24 };

#define CLEAR_LINE "\r\033[K"

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void progress_start(struct progress *progress, uint64_t total_bytes)
{
    *progress =
        (struct progress){.total_bytes = total_bytes, .start_ms = now_ms(), .visible = isatty(STDERR_FILENO)};
}

static void draw(const struct progress *progress, double done, double seconds)
{
    const double total = (double)progress->total_bytes, share = done / total, rate = done / seconds;
    const uint64_t left = (uint64_t)((total - done) / rate + 0.5);
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < share * BAR_WIDTH ? '#' : '.';
    fprintf(stderr, CLEAR_LINE "[%s] %3.0f%% of %.0f MB, %.0f MB/s, %zu:%02zu left", bar, 100 * share,
            total / 1e6, rate / 1e6, left / 60, left % 60);
}

void progress_add(struct progress *progress, uint64_t bytes)
{
    if (!progress->visible)
        return;
    const uint64_t done =
        min_u64(atomic_fetch_add(&progress->done_bytes, bytes) + bytes, progress->total_bytes);
    const uint64_t now = now_ms();
    uint64_t due = progress->next_draw_ms;
    if (done && now >= due &&
        atomic_compare_exchange_strong(&progress->next_draw_ms, &due, now + DRAW_EVERY_MS))
        draw(progress, (double)done, (double)max_u64(now - progress->start_ms, 1) / 1000);
}

void progress_end(struct progress *progress)
{
    if (progress->next_draw_ms)
        fputs(CLEAR_LINE, stderr);
}
