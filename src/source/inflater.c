#include "source/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

#define DAMAGED "the file is damaged; download or copy it again"
#define STEP_BYTES (256 * KIB)

struct inflater {
    struct member member;
    uint64_t consumed, produced;
    uint32_t crc;
    bool ended;
    z_stream stream;
};

uint32_t extend_crc(uint32_t crc, const uint8_t *bytes, size_t length)
{
    return crc32_z(crc, bytes, length);
}

bool require_crc(const struct member *member, uint32_t crc, struct error *err)
{
    return !member->crc || crc == member->crc ||
           fail(err, ERR_CORRUPT, "its CRC is %08x where the archive records %08x: " DAMAGED, crc,
                member->crc);
}

struct inflater *inflater_new(const struct member *member, struct error *err)
{
    struct inflater *inflater = allocate(1, sizeof *inflater, err);
    if (inflater && inflateInit2(&inflater->stream, -MAX_WBITS) == Z_OK) {
        inflater->member = *member;
        return inflater;
    }
    free(inflater);
    (void)fail_memory(err);
    return NULL;
}

struct inflater *inflater_copy(struct inflater *original, struct error *err)
{
    struct inflater *copy = malloc(sizeof *copy);
    if (copy && (*copy = *original, inflateCopy(&copy->stream, &original->stream) == Z_OK))
        return copy;
    free(copy);
    (void)fail_memory(err);
    return NULL;
}

void inflater_free(struct inflater *inflater)
{
    if (inflater)
        inflateEnd(&inflater->stream);
    free(inflater);
}

/* Writes up to `room` bytes, and fails if it can neither write nor read any. */
static bool step(struct inflater *inflater, uint8_t *out, size_t room, struct error *err)
{
    const struct member *member = &inflater->member;
    z_stream *stream = &inflater->stream;
    const size_t offered = min_u64(member->packed_size - inflater->consumed, STEP_BYTES);
    stream->next_in = mapping_bytes(&member->source->map, member->offset + inflater->consumed, offered);
    stream->avail_in = offered;
    stream->next_out = out;
    stream->avail_out = room;
    const int status = inflate(stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR)
        return fail_memory(err);
    if (status != Z_OK && status != Z_STREAM_END)
        return fail(err, ERR_CORRUPT, "its compressed data is invalid: " DAMAGED);
    inflater->consumed += offered - stream->avail_in;
    inflater->produced += room - stream->avail_out;
    inflater->crc = extend_crc(inflater->crc, out, room - stream->avail_out);
    inflater->ended = status == Z_STREAM_END;
    return true;
}

static bool finish(struct inflater *inflater, struct error *err)
{
    uint8_t excess;
    while (!inflater->ended && inflater->produced == inflater->member.size)
        if (!step(inflater, &excess, 1, err))
            return false;
    if (inflater->produced != inflater->member.size)
        return fail(err, ERR_CORRUPT,
                    "it does not inflate to the %zu bytes that the archive records: " DAMAGED,
                    inflater->member.size);
    return require_crc(&inflater->member, inflater->crc, err);
}

bool inflater_read(struct inflater *inflater, size_t length, uint8_t *out, struct error *err)
{
    const uint64_t start = inflater->produced, end = start + length;
    while (inflater->produced < end && !inflater->ended)
        if (!step(inflater, out + (inflater->produced - start), min_u64(end - inflater->produced, STEP_BYTES),
                  err))
            return false;
    return (end < inflater->member.size && !inflater->ended) || finish(inflater, err);
}

bool inflater_skip(struct inflater *inflater, uint64_t length, struct error *err)
{
    uint8_t discarded[64 * KIB];
    do {
        const size_t part = min_u64(length, sizeof discarded);
        if (!inflater_read(inflater, part, discarded, err))
            return false;
        length -= part;
    } while (length);
    return true;
}
