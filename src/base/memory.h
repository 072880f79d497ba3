/* Allocation that reports its failure: single blocks, growing arrays, and arenas. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

/* Zeroed, for free(). Not NULL for a count of zero. */
void *allocate(size_t count, size_t size, struct error *err);

/* A growing array. Start from {0}, and free() its items. */
#define ARRAY_OF(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends a value, moving the items if need be. */
#define ARRAY_PUSH(array, err, ...)                                                                         \
    (array_reserve(&(array)->items, &(array)->capacity, (array)->count + 1, sizeof *(array)->items, err) && \
     ((array)->items[(array)->count++] = (__VA_ARGS__), true))

bool array_reserve(void *items_pointer, size_t *capacity, size_t count, size_t size, struct error *err);

/* Owns whatever lives as long as a checkpoint. Start from {0}. Not for use from several threads. */
struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *next;
    size_t room;
};

/* Zeroed, and aligned to 8 bytes. */
void *arena_allocate(struct arena *arena, size_t count, size_t size, struct error *err);
/* With a NUL after it, so that it suits text too. */
void *arena_copy(struct arena *arena, const void *bytes, size_t length, struct error *err);
char *arena_printf(struct arena *arena, struct error *err, const char *format, ...) PRINTF_LIKE(3);
/* Calls `cleanup` when the arena is freed, or at once if this fails. */
bool arena_defer(struct arena *arena, void (*cleanup)(void *), void *subject, struct error *err);
void arena_free(struct arena *arena);
