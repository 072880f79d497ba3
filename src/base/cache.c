#include "base/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

/* By then, computing parts of a tile has cost about as much as the whole would. */
enum { MISSES_IN_DEMAND = 4 };

struct tile {
    struct tile_key key;
    size_t size, users;
    enum { FILLING, READY, FAILED } state;
    bool spent;
    void *allocation;
    LIST_ENTRY(tile) in_bucket;
    TAILQ_ENTRY(tile) in_idle;
    _Alignas(64) uint8_t bytes[];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    LIST_HEAD(bucket, tile) buckets[4096];
    TAILQ_HEAD(, tile) idle; /* the tiles without users, the first to go first */
    size_t bytes;
    struct tile_key missed[16];
    size_t misses;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .filled = PTHREAD_COND_INITIALIZER,
           .idle = TAILQ_HEAD_INITIALIZER(cache.idle)};

static struct bucket *bucket_of(const struct tile_key *key)
{
    return &cache.buckets[XXH3_64bits(key, sizeof *key) % COUNT_OF(cache.buckets)];
}

static struct tile *find(const struct tile_key *key)
{
    struct tile *tile = LIST_FIRST(bucket_of(key));
    while (tile && memcmp(&tile->key, key, sizeof *key) != 0)
        tile = LIST_NEXT(tile, in_bucket);
    return tile;
}

static void destroy(struct tile *tile)
{
    cache.bytes -= sizeof *tile + tile->size;
    free(tile->allocation); /* NOLINT(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
}

static struct tile *evict_first(void)
{
    struct tile *tile = TAILQ_FIRST(&cache.idle);
    TAILQ_REMOVE(&cache.idle, tile, in_idle);
    LIST_REMOVE(tile, in_bucket);
    return tile;
}

/* A spent tile's memory is still in the CPU's caches, so it is reused even while there is room. */
static struct tile *make_room(size_t size)
{
    const size_t bytes = sizeof(struct tile) + size;
    while (!TAILQ_EMPTY(&cache.idle) &&
           ((TAILQ_FIRST(&cache.idle)->spent && TAILQ_FIRST(&cache.idle)->size == size) ||
            cache.bytes + bytes > CACHE_BYTES)) {
        struct tile *victim = evict_first();
        if (victim->size == size && cache.bytes <= CACHE_BYTES)
            return victim;
        destroy(victim);
    }
    /* aligned_alloc cannot reuse a freed block of the same size, and so would grow the heap without bound. */
    uint8_t *allocation = malloc(bytes + _Alignof(struct tile));
    if (!allocation)
        return NULL;
    struct tile *tile = (struct tile *)(allocation + -(uintptr_t)allocation % _Alignof(struct tile));
    tile->allocation = allocation;
    cache.bytes += bytes;
    return tile;
}

static void drop_user(struct tile *tile, bool spent)
{
    if (--tile->users)
        return;
    tile->spent = spent;
    if (tile->state == FAILED)
        destroy(tile);
    else if (spent)
        TAILQ_INSERT_HEAD(&cache.idle, tile, in_idle);
    else
        TAILQ_INSERT_TAIL(&cache.idle, tile, in_idle);
}

/* Called and left with the lock held. */
static struct tile *fill_new(const struct tile_request *request, struct error *err)
{
    struct tile *tile = make_room(request->size);
    if (!tile) {
        (void)fail_memory(err);
        return NULL;
    }
    *tile = (struct tile){request->key, request->size, .users = 1, .state = FILLING,
                          .allocation = tile->allocation};
    LIST_INSERT_HEAD(bucket_of(&tile->key), tile, in_bucket);
    pthread_mutex_unlock(&cache.lock);
    const bool ok = request->fill(request, tile->bytes, err);
    pthread_mutex_lock(&cache.lock);
    tile->state = ok ? READY : FAILED;
    pthread_cond_broadcast(&cache.filled);
    if (ok)
        return tile;
    LIST_REMOVE(tile, in_bucket);
    drop_user(tile, true);
    return NULL;
}

/* NULL when the tile is not there, or its filler failed. */
static struct tile *await(const struct tile_key *key)
{
    for (struct tile *tile; (tile = find(key)); drop_user(tile, true)) {
        if (tile->users++ == 0)
            TAILQ_REMOVE(&cache.idle, tile, in_idle);
        while (tile->state == FILLING)
            pthread_cond_wait(&cache.filled, &cache.lock);
        if (tile->state == READY)
            return tile;
    }
    return NULL;
}

const uint8_t *cache_acquire(const struct tile_request *request, struct error *err)
{
    pthread_mutex_lock(&cache.lock);
    struct tile *tile = await(&request->key);
    if (!tile)
        tile = fill_new(request, err);
    pthread_mutex_unlock(&cache.lock);
    return tile ? tile->bytes : NULL;
}

static void release(const uint8_t *bytes, bool spent)
{
    pthread_mutex_lock(&cache.lock);
    drop_user((struct tile *)(bytes - offsetof(struct tile, bytes)), spent);
    pthread_mutex_unlock(&cache.lock);
}

void cache_release(const uint8_t *bytes)
{
    release(bytes, false);
}

void cache_release_spent(const uint8_t *bytes)
{
    release(bytes, true);
}

bool cache_in_demand(const struct tile_key *key)
{
    pthread_mutex_lock(&cache.lock);
    size_t misses = 0;
    for (size_t i = 0; i < COUNT_OF(cache.missed); i++)
        misses += memcmp(&cache.missed[i], key, sizeof *key) == 0;
    const bool in_demand = misses >= MISSES_IN_DEMAND || find(key);
    if (!in_demand)
        cache.missed[cache.misses++ % COUNT_OF(cache.missed)] = *key;
    pthread_mutex_unlock(&cache.lock);
    return in_demand;
}

void cache_prefill(const struct tile_request *request)
{
    struct error ignored;
    pthread_mutex_lock(&cache.lock);
    struct tile *tile = find(&request->key) ? NULL : fill_new(request, &ignored);
    if (tile)
        drop_user(tile, false);
    pthread_mutex_unlock(&cache.lock);
}

void cache_clear(void)
{
    pthread_mutex_lock(&cache.lock);
    while (!TAILQ_EMPTY(&cache.idle))
        destroy(evict_first());
    pthread_mutex_unlock(&cache.lock);
}
