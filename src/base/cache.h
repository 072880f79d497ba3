/* The process's one bounded cache of computed bytes. Threads that want the same tile wait for one to fill it.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define CACHE_BYTES (24 * MIB)
#define MAX_TILE_BYTES (8 * MIB)

struct tile_key {
    const void *owner; /* what the bytes are computed from */
    uint64_t form;     /* tells apart different things computed from one owner */
    uint64_t index;
};

struct tile_request {
    struct tile_key key;
    size_t size;
    bool (*fill)(const struct tile_request *request, uint8_t *out, struct error *err);
    const void *context;
};

/* The tile's bytes, which stay until cache_release(). A failure is not cached. */
const uint8_t *cache_acquire(const struct tile_request *request, struct error *err);
void cache_release(const uint8_t *bytes);
/* Releases a tile that is unlikely to be wanted again, so that it is the first to make room. */
void cache_release_spent(const uint8_t *bytes);

/* True if the tile is there, or has lately been asked about often: then it is worth filling for a small part
 * of it. */
bool cache_in_demand(const struct tile_key *key);

/* Fills the tile unless it is there or being filled. */
void cache_prefill(const struct tile_request *request);

/* Forgets every tile, none of which may be in use. Due before an owner's address can be reused. */
void cache_clear(void);
