#include "source/member.h"

#include "source/inflater.h"

/* Passes over the first `length` bytes of a stored member, copying them unless `out` is NULL. */
static bool pass_stored(const struct member *member, uint64_t length, uint8_t *out, struct error *err)
{
    uint32_t crc = 0;
    for (uint64_t done = 0, step; done < length; done += step) {
        step = min_u64(length - done, MIB);
        const uint8_t *bytes = mapping_bytes(&member->source->map, member->offset + done, step);
        crc = extend_crc(crc, out ? memcpy(out + done, bytes, step) : bytes, step);
    }
    return length < member->size || require_crc(member, crc, err);
}

static bool pass_deflated(const struct member *member, uint64_t length, uint8_t *out, struct error *err)
{
    struct inflater *inflater = inflater_new(member, err);
    const bool ok =
        inflater && (out ? inflater_read(inflater, length, out, err) : inflater_skip(inflater, length, err));
    inflater_free(inflater);
    return ok;
}

bool member_head(const struct member *member, size_t length, uint8_t *out, struct error *err)
{
    return (member->deflated ? pass_deflated : pass_stored)(member, length, out, err);
}

uint8_t *member_load(const struct member *member, size_t limit, struct error *err)
{
    if (member->size > limit) {
        set_error(err, ERR_UNSUPPORTED, "its %zu bytes are past the limit of %zu", member->size, limit);
        return NULL;
    }
    uint8_t *bytes = allocate(member->size + 1, 1, err);
    if (bytes && member_head(member, member->size, bytes, err))
        return bytes;
    free(bytes);
    return NULL;
}

bool member_verify(const struct member *member, struct error *err)
{
    return (!member->deflated && !member->crc) || member_head(member, member->size, NULL, err);
}
