#include "tensor/gather.h"

#include <assert.h>

#include "base/cache.h"
#include "convert/kernels.h"

enum {
    STAGE_BYTES = 64 * KIB,
    /* Rows whose cache lines all stay in L1 while the columns are picked from them. */
    BAND_ROWS = 64,
    MIN_TILE_BYTES = 512 * KIB,
    /* How much of each base row a tile takes: a few cache lines if mapped, the largest block if computed. */
    MAPPED_RUN_BYTES = 256,
    COMPUTED_RUN_ELEMS = MAX_BLOCK_ELEMS,
    /* How far a gather goes back in a sequential base, which finds that much still cached. */
    SLAB_BYTES = 2 * MIB,
};

void arrange(struct arrangement *out, const struct tensor *base, uint64_t offset, size_t rank,
             const uint64_t *dims, const uint64_t *strides)
{
    out->base = base;
    out->offset = offset;
    out->rank = 0;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] == 1)
            continue;
        if (out->rank && out->axes[out->rank - 1].stride == dims[i] * strides[i])
            out->axes[out->rank - 1] = (struct axis){out->axes[out->rank - 1].length * dims[i], strides[i]};
        else
            out->axes[out->rank++] = (struct axis){dims[i], strides[i]};
    }
    if (out->rank == 0)
        out->axes[out->rank++] = (struct axis){1, 1};
}

static uint64_t span_of(const struct axis *axes, size_t rank)
{
    uint64_t span = 1;
    for (size_t i = 0; i < rank; i++)
        span += (axes[i].length - 1) * axes[i].stride;
    return span;
}

static uint64_t elems_of(const struct axis *axes, size_t rank)
{
    uint64_t elems = 1;
    for (size_t i = 0; i < rank; i++)
        elems *= axes[i].length;
    return elems;
}

/* The axis that takes the shortest steps through the base: reading along it uses whole cache lines. */
static size_t densest_axis(const struct axis *axes, size_t rank)
{
    size_t densest = rank - 1;
    for (size_t i = rank - 1; i-- > 0;)
        if (axes[i].length > 1 && axes[i].stride && axes[i].stride < axes[densest].stride)
            densest = i;
    return densest;
}

uint32_t gather_tile_elems(const struct arrangement *arrangement, enum dtype dtype)
{
    const size_t size = dtypes[dtype].block_bytes, most = MAX_TILE_BYTES / size, rank = arrangement->rank;
    if (arrangement->axes[rank - 1].stride <= 1)
        return 0;
    /* Axes whose single step does not fit a tile are out of reach. */
    size_t outermost = 0;
    while (elems_of(arrangement->axes + outermost + 1, rank - outermost - 1) > most / 2)
        outermost++;
    const size_t densest = outermost + densest_axis(arrangement->axes + outermost, rank - outermost);
    if (densest == rank - 1)
        return 0;
    const uint64_t step = elems_of(arrangement->axes + densest + 1, rank - densest - 1);
    const bool mapped = arrangement->base->dtype == dtype && tensor_peek(arrangement->base, 0, 0);
    uint64_t run = mapped ? MAPPED_RUN_BYTES / size : COMPUTED_RUN_ELEMS;
    /* Each tile takes a pass over a sequential base, so there are as few as can be. */
    while (run * step * size < (arrangement->base->sequential ? MAX_TILE_BYTES : MIN_TILE_BYTES))
        run *= 2;
    while (run * step > most)
        run /= 2;
    return run * step;
}

struct gathering {
    const struct tensor *base;
    enum dtype dtype;
    size_t size;           /* of an element */
    const uint8_t *mapped; /* the base from element `mapped_first`, or NULL */
    uint64_t mapped_first;
    struct error *err;
    const uint64_t *pitches_end; /* just past each axis's step in the output, in elements */
};

/* A plane of the base, whose rows become the columns of the output. */
struct plane {
    uint64_t first;
    struct axis rows, columns;
    uint8_t *out;
    size_t out_pitch;
};

static void copy_plane(const struct plane *plane, const uint8_t *src, size_t size)
{
    const size_t pitch = plane->rows.stride * size;
    if (plane->columns.stride == 1 || plane->columns.length == 1) {
        kernels.transpose(plane->out, plane->out_pitch, src, pitch, plane->rows.length, plane->columns.length,
                          size);
        return;
    }
    for (size_t top = 0; top < plane->rows.length; top += BAND_ROWS)
        for (size_t c = 0; c < plane->columns.length; c++)
            kernels.transpose(plane->out + c * plane->out_pitch + top * size, 0,
                              src + top * pitch + c * plane->columns.stride * size, pitch,
                              min_u64(BAND_ROWS, plane->rows.length - top), 1, size);
}

/* Computes a piece of a plane into `stage`: in one range if its rows lie close, else row by row. */
static bool stage_piece(const struct gathering *g, struct plane piece, bool close, uint8_t *stage)
{
    const uint64_t run = span_of(&piece.columns, 1);
    if (close) {
        if (!tensor_elements(g->base, g->dtype, piece.first, span_of(&piece.rows, 1) + run - 1, stage,
                             g->err))
            return false;
    } else {
        for (size_t r = 0; r < piece.rows.length; r++)
            if (!tensor_elements(g->base, g->dtype, piece.first + r * piece.rows.stride, run,
                                 stage + r * run * g->size, g->err))
                return false;
        piece.rows.stride = run;
    }
    copy_plane(&piece, stage, g->size);
    return true;
}

static bool stage_plane(const struct gathering *g, const struct plane *plane)
{
    enum { MIN_ROWS = 16, CLOSE_GAP = 64 };
    _Alignas(64) uint8_t stage[STAGE_BYTES];
    const size_t room = STAGE_BYTES / g->size;
    const size_t width =
        min_u64(plane->columns.length, (room / MIN_ROWS - 1) / max_u64(plane->columns.stride, 1) + 1);
    const uint64_t run = (width - 1) * plane->columns.stride + 1;
    assert(run > 0);
    const bool close = plane->rows.stride <= run + CLOSE_GAP;
    const size_t fitting = room / max_u64(run, close ? plane->rows.stride : 0);
    const size_t height = fitting < MIN_ROWS ? fitting : fitting - fitting % MIN_ROWS;
    for (size_t r = 0; r < plane->rows.length; r += height) {
        for (size_t c = 0; c < plane->columns.length; c += width) {
            const struct plane piece = {
                plane->first + r * plane->rows.stride + c * plane->columns.stride,
                {min_u64(height, plane->rows.length - r), plane->rows.stride},
                {min_u64(width, plane->columns.length - c), plane->columns.stride},
                plane->out + c * plane->out_pitch + r * g->size,
                plane->out_pitch,
            };
            if (!stage_piece(g, piece, close, stage))
                return false;
        }
    }
    return true;
}

static bool gather_plane(const struct gathering *g, const struct plane *plane)
{
    const uint8_t *src = g->mapped ? g->mapped + dtype_bytes(g->dtype, plane->first - g->mapped_first) : NULL;
    const bool one_run = plane->rows.stride == 1;
    if (!src)
        return one_run
                   ? tensor_elements(g->base, g->dtype, plane->first, plane->rows.length, plane->out, g->err)
                   : stage_plane(g, plane);
    if (one_run)
        memcpy(plane->out, src, dtype_bytes(g->dtype, plane->rows.length));
    else
        copy_plane(plane, src, g->size);
    return true;
}

/* Each plane spans the last axis and the densest one; this recurses over the others. */
static bool gather_planes(const struct gathering *g, const struct axis *axes, size_t rank,
                          const struct axis *densest, struct plane plane)
{
    if (rank == 1) {
        plane.rows = *axes;
        return gather_plane(g, &plane);
    }
    const size_t pitch = dtype_bytes(g->dtype, *(g->pitches_end - rank));
    if (axes == densest) {
        plane.columns = *axes;
        plane.out_pitch = pitch;
        return gather_planes(g, axes + 1, rank - 1, densest, plane);
    }
    for (size_t i = 0; i < axes->length; i++, plane.first += axes->stride, plane.out += pitch)
        if (!gather_planes(g, axes + 1, rank - 1, densest, plane))
            return false;
    return true;
}

/* Halves the longest steps until a part spans one slab, so that a sequential base is passed over once. */
static bool gather_slabs(const struct gathering *g, struct axis *axes, size_t rank, uint64_t first,
                         uint8_t *out)
{
    if (!g->base->sequential || rank < 3 || dtypes[g->dtype].block_elems > 1 ||
        span_of(axes, rank) * g->size <= SLAB_BYTES)
        return gather_planes(g, axes, rank, &axes[densest_axis(axes, rank)],
                             (struct plane){first, .columns = {1, 1}, .out = out});
    size_t widest = 0;
    for (size_t i = 1; i < rank; i++)
        if (axes[widest].length == 1 || (axes[i].length > 1 && axes[i].stride > axes[widest].stride))
            widest = i;
    const uint64_t length = axes[widest].length, half = length / 2;
    const size_t pitch = (g->pitches_end - rank)[widest] * g->size;
    axes[widest].length = half;
    bool ok = gather_slabs(g, axes, rank, first, out);
    axes[widest].length = length - half;
    ok = ok && gather_slabs(g, axes, rank, first + half * axes[widest].stride, out + half * pitch);
    axes[widest].length = length;
    return ok;
}

static bool gather_box(struct gathering g, struct axis *axes, size_t rank, uint64_t first, uint8_t *out)
{
    g.mapped = g.base->dtype == g.dtype ? tensor_peek(g.base, first, span_of(axes, rank)) : NULL;
    g.mapped_first = first;
    uint64_t pitches[MAX_RANK];
    for (uint64_t i = rank, pitch = 1; i-- > 0; pitch *= axes[i].length)
        pitches[i] = pitch;
    g.pitches_end = pitches + rank;
    return gather_slabs(&g, axes, rank, first, out);
}

bool gather(const struct arrangement *arrangement, enum dtype dtype, uint64_t first, size_t count,
            uint8_t *out, struct error *err)
{
    const struct gathering g = {arrangement->base, dtype, dtypes[dtype].block_bytes, .err = err};
    const size_t rank = arrangement->rank;
    /* A range is a few boxes: each time, the largest that starts at `first`. */
    for (size_t taken; count; first += taken, count -= taken, out += dtype_bytes(dtype, taken)) {
        uint64_t step = elems_of(arrangement->axes, rank), offset = arrangement->offset, index;
        size_t axis = 0;
        for (;; axis++) {
            step /= arrangement->axes[axis].length;
            index = first / step % arrangement->axes[axis].length;
            offset += index * arrangement->axes[axis].stride;
            if (first % step == 0 && count >= step)
                break;
        }
        /* Each glance at a transposed tensor spans other pages; this keeps them all mapped, as a tile does.
         */
        if (axis == rank - 1 && densest_axis(arrangement->axes, rank) != axis)
            tensor_peek(g.base, offset - index * arrangement->axes[axis].stride,
                        span_of(&arrangement->axes[axis], 1));
        assert(axis < rank);
        struct axis box[MAX_RANK];
        memcpy(box, arrangement->axes + axis, (rank - axis) * sizeof *box);
        box[0].length = min_u64(box[0].length - index, count / step);
        taken = box[0].length * step;
        if (!gather_box(g, box, rank - axis, offset, out))
            return false;
    }
    return true;
}
