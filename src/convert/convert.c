#include "convert/convert.h"

#include "base/bytes.h"
#include "convert/kernels.h"

/* Small enough that the f32 between a decoder and an encoder stays in the L1 cache. */
enum { STAGE_ELEMS = 4096 };

bool can_convert(enum dtype to, enum dtype from)
{
    return to == from || ((from == DT_F32 || kernels.to_f32[from]) && (to == DT_F32 || kernels.from_f32[to]));
}

static bool from_f32(enum dtype to, uint8_t *dst, const uint8_t *src, size_t elems)
{
    if (to != DT_F32)
        return kernels.from_f32[to](dst, src, elems / dtypes[to].block_elems);
    memcpy(dst, src, elems * sizeof(float));
    return true;
}

bool convert(enum dtype to, uint8_t *dst, enum dtype from, const uint8_t *src, size_t elems)
{
    const size_t block = dtypes[from].block_elems;
    if (to == from) {
        memcpy(dst, src, dtype_bytes(to, elems));
        return true;
    }
    if (from == DT_F32)
        return from_f32(to, dst, src, elems);
    decode_fn *direct = to == DT_F32 ? kernels.to_f32[from] : to == DT_F64 ? kernels.to_f64[from] : NULL;
    if (direct && elems % block == 0) {
        direct(dst, src, elems / block);
        return true;
    }
    _Alignas(64) uint8_t stage[STAGE_ELEMS * sizeof(float)];
    for (size_t done = 0; done < elems; done += STAGE_ELEMS) {
        const size_t count = min_u64(STAGE_ELEMS, elems - done);
        kernels.to_f32[from](stage, src + dtype_bytes(from, done), div_up(count, block));
        if (!from_f32(to, dst + dtype_bytes(to, done), stage, count))
            return false;
    }
    return true;
}
