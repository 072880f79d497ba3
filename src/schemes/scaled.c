#include "schemes/scaled.h"

#include "convert/kernels.h"
#include "tensor/strided.h"

struct scaled {
    struct tensor tensor;
    struct scaling scaling;
    const struct tensor *transposed;
};

/* The scales and zeros of some neighbouring groups. */
struct groups {
    _Alignas(64) float scales[PIECE_ELEMS], zeros[PIECE_ELEMS];
};

struct grid_axis blocks_of(uint64_t length, uint64_t block)
{
    block = block && block < length ? block : length;
    return (struct grid_axis){length, div_up(length, block), block, NULL};
}

static bool fail_index(const struct grid_axis *axis, struct error *err)
{
    return fail(err, ERR_CORRUPT, "its g_idx names a group outside the %zu that have scales", axis->groups);
}

/* The place among the scales of the row's first group. */
static bool locate_row(const struct scaling *scaling, uint64_t row, uint64_t *first_group, struct error *err)
{
    const struct grid_axis *rows = &scaling->rows;
    uint64_t group = row % rows->length / rows->block;
    if (rows->index) {
        uint8_t index[sizeof(uint32_t)];
        if (!tensor_elements(rows->index, DT_I32, row % rows->length, 1, index, err))
            return false;
        group = get_u32(index);
    }
    *first_group = (row / rows->length * rows->groups + group) * scaling->columns.groups;
    return group < rows->groups || fail_index(rows, err);
}

static bool read_groups(const struct scaling *scaling, uint64_t first, size_t count, struct groups *out,
                        struct error *err)
{
    if (!scaling->zeros)
        memset(out->zeros, 0, count * sizeof(float));
    return tensor_elements(scaling->scales, DT_F32, first, count, (uint8_t *)out->scales, err) &&
           (!scaling->zeros ||
            tensor_elements(scaling->zeros, DT_F32, first, count, (uint8_t *)out->zeros, err));
}

/* Scales the codes of part of a row, in place. */
static bool scale_piece(const struct scaling *scaling, uint64_t first_group, uint64_t column, size_t count,
                        uint8_t *values, struct error *err)
{
    const struct grid_axis *columns = &scaling->columns;
    struct groups groups;
    if (columns->index) {
        _Alignas(64) uint32_t indices[PIECE_ELEMS];
        return read_groups(scaling, first_group, columns->groups, &groups, err) &&
               tensor_elements(columns->index, DT_I32, column, count, (uint8_t *)indices, err) &&
               (kernels.scale_indexed(values, count, indices, columns->groups, groups.scales, groups.zeros) ||
                fail_index(columns, err));
    }
    const uint64_t skip = column % columns->block;
    if (!read_groups(scaling, first_group + column / columns->block, div_up(skip + count, columns->block),
                     &groups, err))
        return false;
    if (scaling->divides)
        kernels.divide(values, count, groups.scales[0]);
    else
        kernels.scale_runs(values, count, skip, columns->block, groups.scales, groups.zeros);
    return true;
}

static bool compute_scaled(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                           struct error *err)
{
    const struct scaling *scaling = &((const struct scaled *)tensor)->scaling;
    const uint64_t columns = scaling->columns.length;
    for (size_t taken; count; first += taken, count -= taken, out += taken * sizeof(float)) {
        const uint64_t column = first % columns;
        uint64_t first_group;
        taken = min_u64(min_u64(count, columns - column), PIECE_ELEMS);
        if (!locate_row(scaling, first / columns, &first_group, err) ||
            !tensor_elements(scaling->codes, DT_F32, first, taken, out, err) ||
            !scale_piece(scaling, first_group, column, taken, out, err))
            return false;
        if (scaling->factor != 0)
            kernels.scale_runs(out, taken, 0, taken, &scaling->factor, &(float){0});
    }
    return true;
}

static bool check_scaled(const struct tensor *tensor, struct error *err)
{
    const struct scaling *scaling = &((const struct scaled *)tensor)->scaling;
    const struct tensor *const parts[] = {scaling->codes, scaling->scales, scaling->zeros,
                                          scaling->rows.index, scaling->columns.index};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] && !tensor_check(parts[i], err))
            return false;
    return true;
}

static const struct tensor *stored_form(struct arena *arena, const struct tensor *tensor, struct error *err)
{
    (void)arena, (void)err;
    return ((const struct scaled *)tensor)->transposed;
}

static const struct tensor *new_scaled(struct arena *arena, const struct scaling *scaling,
                                       const struct shape *shape, const struct tensor *transposed,
                                       struct error *err)
{
    static const struct tensor_kind kinds[] = {
        {.compute = compute_scaled, .check = check_scaled},
        {.compute = compute_scaled, .check = check_scaled, .transposed = stored_form},
    };
    if (!scaling->codes || !scaling->scales)
        return NULL;
    if (scaling->columns.index && scaling->columns.groups > MAX_INDEXED_GROUPS) {
        set_error(err, ERR_UNSUPPORTED, "its g_idx has more groups than the limit of %d", MAX_INDEXED_GROUPS);
        return NULL;
    }
    struct scaled *scaled = tensor_new(arena, sizeof *scaled, &kinds[transposed != NULL], DT_F32, shape, err);
    if (!scaled)
        return NULL;
    scaled->scaling = *scaling;
    scaled->transposed = transposed;
    return &scaled->tensor;
}

const struct tensor *tensor_scaled(struct arena *arena, const struct scaling *scaling,
                                   const struct shape *shape, struct error *err)
{
    return new_scaled(arena, scaling, shape, NULL, err);
}

const struct tensor *tensor_scaled_transposed(struct arena *arena, const struct scaling *stored,
                                              struct error *err)
{
    const uint64_t rows = stored->rows.length, columns = stored->columns.length;
    const struct tensor *as_stored =
        stored->zeros ? tensor_scaled(arena, stored, &(struct shape){2, {rows, columns}}, err) : NULL;
    if (!as_stored)
        return NULL;
    const struct scaling scaling = {
        unpacked_transposed(arena, stored->codes, err), tensor_reverse_axes(arena, stored->scales, err),
        unpacked_transposed(arena, stored->zeros, err), .rows = stored->columns, .columns = stored->rows};
    return scaling.zeros ? new_scaled(arena, &scaling, &(struct shape){2, {columns, rows}}, as_stored, err)
                         : NULL;
}
