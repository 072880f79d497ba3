#include "source/inflate.h"

#include "base/cache.h"
#include "source/restart.h"

#define TILE_BYTES (256 * KIB)
/* Parallel reads of one pass arrive out of order by up to about this much. */
#define REORDER_BYTES (4 * MIB)

typedef bool fill_fn(const struct tile_request *request, uint8_t *out, struct error *err);

/* The tile is named by its end, so that members that claim the same bytes cannot disagree on its size. */
static const uint8_t *acquire_tile(const struct member *member, uint64_t start, fill_fn *fill,
                                   struct error *err)
{
    const size_t size = min_u64(member->size - start, TILE_BYTES);
    return cache_acquire(
        &(struct tile_request){{member->source, member->offset, start + size}, size, fill, member}, err);
}

static bool fill_tile(const struct tile_request *request, uint8_t *out, struct error *err)
{
    const struct member *member = request->context;
    const uint64_t end = request->key.index, start = end - request->size;
    uint64_t position;
    struct inflater *inflater = restart_resume(member, start, &position, err);
    bool ok = inflater != NULL;
    while (ok && position < start) {
        position += TILE_BYTES;
        ok = inflater_skip(inflater, TILE_BYTES, err) && restart_record(member, position, inflater, err);
    }
    ok = ok && inflater_read(inflater, request->size, out, err) &&
         (end == member->size || restart_record(member, end, inflater, err));
    inflater_free(inflater);
    return ok;
}

/* The tiles just before this one go through the cache: a thread that is filling one is awaited, not
 * overtaken, and a read that comes late finds its own. */
static bool fill_tile_in_order(const struct tile_request *request, uint8_t *out, struct error *err)
{
    const struct member *member = request->context;
    const uint64_t start = request->key.index - request->size;
    const uint64_t nearby = (max_u64(start / REORDER_BYTES, 1) - 1) * REORDER_BYTES;
    for (uint64_t at = max_u64(restart_nearest(member, start), nearby); at < start; at += TILE_BYTES) {
        const uint8_t *tile = acquire_tile(member, at, fill_tile, err);
        if (!tile)
            return false;
        cache_release(tile);
    }
    return fill_tile(request, out, err);
}

bool inflate_range(const struct member *member, uint64_t offset, size_t length, uint8_t *out,
                   struct error *err)
{
    for (size_t done = 0, part; done < length; done += part) {
        const size_t within = (offset + done) % TILE_BYTES;
        const uint8_t *tile = acquire_tile(member, offset + done - within, fill_tile_in_order, err);
        if (!tile)
            return false;
        part = min_u64(length - done, TILE_BYTES - within);
        memcpy(out + done, tile + within, part);
        cache_release(tile);
    }
    return true;
}
