#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"

enum { BLOCK_BYTES = 64 * KIB, ALIGNMENT = 8 };

struct arena_block {
    struct arena_block *next;
    char bytes[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*run)(void *);
    void *subject;
};

static void *or_report(void *memory, struct error *err)
{
    if (!memory)
        (void)fail_memory(err);
    return memory;
}

void *allocate(size_t count, size_t size, struct error *err)
{
    return or_report(calloc(max_u64(count, 1), max_u64(size, 1)), err);
}

bool array_reserve(void *items_pointer, size_t *capacity, size_t count, size_t size, struct error *err)
{
    if (count <= *capacity)
        return true;
    const size_t grown = max_u64(count, *capacity + *capacity / 2 + 8);
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = reallocarray(items, grown, size);
    if (!items)
        return fail_memory(err);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return true;
}

static char *add_block(struct arena *arena, size_t bytes, struct error *err)
{
    struct arena_block *block = allocate(1, sizeof *block + bytes, err);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size, struct error *err)
{
    uint64_t bytes;
    if (!mul_fits(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return or_report(NULL, err);
    bytes = round_up(max_u64(bytes, 1), ALIGNMENT);
    if (bytes > BLOCK_BYTES / 16)
        return add_block(arena, bytes, err);
    if (bytes > arena->room) {
        char *block = add_block(arena, BLOCK_BYTES, err);
        if (!block)
            return NULL;
        arena->next = block;
        arena->room = BLOCK_BYTES;
    }
    arena->next += bytes;
    arena->room -= bytes;
    return arena->next - bytes;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t length, struct error *err)
{
    void *copy = arena_allocate(arena, length + 1, 1, err);
    return copy && length ? memcpy(copy, bytes, length) : copy;
}

char *arena_printf(struct arena *arena, struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text;
    const int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return or_report(NULL, err);
    char *copy = arena_copy(arena, text, length, err);
    free(text);
    return copy;
}

bool arena_defer(struct arena *arena, void (*cleanup)(void *), void *subject, struct error *err)
{
    struct arena_cleanup *entry = arena_allocate(arena, 1, sizeof *entry, err);
    if (!entry) {
        cleanup(subject);
        return false;
    }
    *entry = (struct arena_cleanup){arena->cleanups, cleanup, subject};
    arena->cleanups = entry;
    return true;
}

void arena_free(struct arena *arena)
{
    for (struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->run(cleanup->subject);
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
