/* The conversion engine: from any range of a view down to whole blocks of the tensor's own dtype. */
#include "base/cache.h"
#include "base/pool.h"
#include "convert/convert.h"
#include "tensor/tensor.h"

enum {
    /* As f32, these stay in the L1 cache. */
    STAGE_ELEMS = 4096,
    /* Tens of microseconds of encoding at the least, which is what waking a worker costs. */
    ENCODE_TASK_ELEMS = 64 * 1024,
    /* What the kernel asks for at a program's first small read. */
    GLANCE_BYTES = 16 * KIB,
};

static bool convert_range(enum dtype to, uint8_t *out, enum dtype from, const uint8_t *in, size_t count,
                          struct error *err)
{
    return convert(to, out, from, in, count) ||
           fail(err, ERR_UNSUPPORTED, "it holds NaN, Inf or values too large for a %s block",
                dtypes[to].name);
}

static bool fill_tile(const struct tile_request *request, uint8_t *out, struct error *err)
{
    const struct tensor *tensor = request->key.owner;
    const uint64_t first = request->key.index * tensor->tile_elems;
    return tensor->kind->compute(tensor, first, min_u64(tensor->tile_elems, tensor->elems - first), out,
                                 err) &&
           tensor_check(tensor, err);
}

/* A glance at one place computes what it needs. Readers in order, and repeated glances, fill the tile. */
static bool read_in_tile(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                         uint8_t *out, struct error *err)
{
    const uint64_t skip = first % tensor->tile_elems;
    const uint64_t elems = min_u64(tensor->tile_elems, tensor->elems - (first - skip));
    const struct tile_request request = {
        {tensor, 0, first / tensor->tile_elems}, dtype_bytes(tensor->dtype, elems), fill_tile, NULL};
    uint8_t glance[GLANCE_BYTES];
    if (dtype_bytes(tensor->dtype, count) <= sizeof glance && (skip || !first) &&
        !cache_in_demand(&request.key))
        return tensor->kind->compute(tensor, first, count, glance, err) &&
               convert(dtype, out, tensor->dtype, glance, count);
    const uint8_t *tile = cache_acquire(&request, err);
    if (!tile)
        return false;
    convert(dtype, out, tensor->dtype, tile + dtype_bytes(tensor->dtype, skip), count);
    cache_release(tile);
    return true;
}

/* Tiles are whole blocks of the tensor's own dtype, and `dtype` is that one or has no blocks. */
static bool read_tiles(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                       uint8_t *out, struct error *err)
{
    for (size_t taken; count; first += taken, count -= taken, out += dtype_bytes(dtype, taken)) {
        taken = min_u64(count, tensor->tile_elems - first % tensor->tile_elems);
        if (!read_in_tile(tensor, dtype, first, taken, out, err))
            return false;
    }
    return true;
}

bool tensor_elements_via(const struct tensor *tensor, enum dtype via, enum dtype dtype, uint64_t first,
                         size_t count, uint8_t *out, struct error *err)
{
    _Alignas(64) uint8_t stage[STAGE_ELEMS * sizeof(double)];
    for (size_t done = 0; done < count; done += STAGE_ELEMS) {
        const size_t elems = min_u64(STAGE_ELEMS, count - done);
        if (!tensor_elements(tensor, via, first + done, elems, stage, err) ||
            !convert_range(dtype, out + dtype_bytes(dtype, done), via, stage, elems, err))
            return false;
    }
    return true;
}

/* The range is whole blocks of both dtypes. */
static bool read_aligned(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                         uint8_t *out, struct error *err)
{
    const uint8_t *own = tensor_peek(tensor, first, count);
    if (own)
        return convert_range(dtype, out, tensor->dtype, own, count, err);
    if (tensor->tile_elems && (dtype == tensor->dtype || dtypes[dtype].block_elems == 1))
        return read_tiles(tensor, dtype, first, count, out, err);
    if (dtype == tensor->dtype)
        return tensor->kind->compute(tensor, first, count, out, err);
    return tensor_elements_via(tensor, tensor->dtype, dtype, first, count, out, err);
}

/* A range within one block of the tensor's own dtype, which is the larger. */
static bool read_part_of_block(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                               uint8_t *out, struct error *err)
{
    const size_t block = dtypes[tensor->dtype].block_elems, skip = first % block;
    uint8_t values[MAX_BLOCK_ELEMS * sizeof(float)];
    if (!read_aligned(tensor, DT_F32, first - skip, min_u64(block, tensor->elems - (first - skip)), values,
                      err))
        return false;
    return convert_range(dtype, out, DT_F32, values + skip * sizeof(float), count, err);
}

bool tensor_elements(const struct tensor *tensor, enum dtype dtype, uint64_t first, size_t count,
                     uint8_t *out, struct error *err)
{
    if (count == 0)
        return true;
    if (tensor->kind->forward)
        return tensor->kind->forward(tensor, dtype, first, count, out, err);
    const size_t block = dtypes[tensor->dtype].block_elems;
    if (block == 1 || dtype == tensor->dtype)
        return read_aligned(tensor, dtype, first, count, out, err);
    if (first % dtypes[dtype].block_elems)
        return tensor_elements_via(tensor, DT_F32, dtype, first, count, out, err);
    const size_t head = min_u64(count, -first % block), tail = (count - head) % block,
                 body = count - head - tail;
    return (!head || read_part_of_block(tensor, dtype, first, head, out, err)) &&
           (!body || read_aligned(tensor, dtype, first + head, body, out + dtype_bytes(dtype, head), err)) &&
           (!tail || read_part_of_block(tensor, dtype, first + head + body, tail,
                                        out + dtype_bytes(dtype, head + body), err));
}

struct block_range {
    const struct tensor *tensor;
    enum dtype dtype;
    uint64_t first;
    size_t count;
    uint8_t *out;
};

static bool encode_task(void *context, size_t index, struct error *err)
{
    const struct block_range *range = context;
    const size_t done = index * ENCODE_TASK_ELEMS;
    return tensor_elements(range->tensor, range->dtype, range->first + done,
                           min_u64(ENCODE_TASK_ELEMS, range->count - done),
                           range->out + dtype_bytes(range->dtype, done), err);
}

static bool read_blocks(const struct tensor *tensor, enum dtype dtype, uint64_t first_block, size_t blocks,
                        uint8_t *out, struct error *err)
{
    const uint64_t first = first_block * dtypes[dtype].block_elems;
    const size_t count = min_u64(blocks * dtypes[dtype].block_elems, tensor->elems - first);
    if (dtypes[dtype].class == CLASS_BLOCK && dtype != tensor->dtype)
        return parallel_for(div_up(count, ENCODE_TASK_ELEMS), encode_task,
                            &(struct block_range){tensor, dtype, first, count, out}, err);
    return tensor_elements(tensor, dtype, first, count, out, err);
}

static bool read_bytes(const struct tensor *tensor, enum dtype dtype, uint64_t offset, size_t length,
                       uint8_t *out, struct error *err)
{
    const size_t block_bytes = dtypes[dtype].block_bytes;
    for (size_t taken; length; offset += taken, out += taken, length -= taken) {
        const size_t skip = offset % block_bytes;
        if (skip == 0 && length >= block_bytes) {
            taken = length - length % block_bytes;
            if (!read_blocks(tensor, dtype, offset / block_bytes, taken / block_bytes, out, err))
                return false;
        } else {
            uint8_t block[MAX_BLOCK_ELEMS * 2];
            taken = min_u64(length, block_bytes - skip);
            if (!read_blocks(tensor, dtype, offset / block_bytes, 1, block, err))
                return false;
            memcpy(out, block + skip, taken);
        }
    }
    return true;
}

bool tensor_read(const struct tensor *tensor, enum dtype dtype, uint64_t offset, size_t length, uint8_t *out,
                 struct error *err)
{
    const bool ok = read_bytes(tensor, dtype, offset, length, out, err);
    /* A changed source is also the truer cause of any other failure. */
    return tensor_check(tensor, err) && ok;
}
