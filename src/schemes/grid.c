#include "schemes/grid.h"

/* DeepSeek's block, and that of the MX formats, whose scales are exponents. */
enum { USUAL_BLOCK = 128, MX_BLOCK = 32 };

static bool holds_exponents(const struct tensor *scales)
{
    return scales->dtype == DT_U8 || scales->dtype == DT_F8_E8M0;
}

/* Sets each axis's length and groups from the shapes alone. */
static bool count_groups(const struct tensor *scales, const struct shape *shape, struct scaling *scaling)
{
    struct grid_axis *rows = &scaling->rows, *columns = &scaling->columns;
    const uint64_t *dims = scales->dims;
    const size_t stack = shape->rank < 2 ? 0 : shape->rank - 2;
    *rows = *columns = (struct grid_axis){.groups = 1};
    if (shape->rank == 2 && scales->rank == 4 && dims[1] == 1 && dims[3] == 1) { /* ModelOpt's blocks */
        rows->groups = dims[0];
        columns->groups = dims[2];
    } else if (shape->rank >= 2 && scales->rank > stack && scales->rank <= shape->rank &&
               memcmp(dims, shape->dims, stack * sizeof *dims) == 0) {
        rows->groups = dims[stack];
        columns->groups = scales->rank == shape->rank ? dims[stack + 1] : 1;
        if (scales->rank < shape->rank && rows->groups != 1 && rows->groups != shape->dims[stack])
            return false;
    } else { /* one scale, or one for each expert or each filter */
        uint64_t elems = 1;
        for (size_t axis = 0; axis < shape->rank; axis++)
            elems *= shape->dims[axis];
        const bool by_first_axis = shape->rank && scales->rank && dims[0] == shape->dims[0];
        rows->length = rows->groups = by_first_axis ? dims[0] : 1;
        columns->length = elems / rows->length;
        return scales->elems == rows->groups;
    }
    rows->length = shape->dims[stack];
    columns->length = shape->dims[stack + 1];
    return scales->elems;
}

static bool has_one_group_a_row(const struct scaling *scaling)
{
    return scaling->columns.groups == 1 &&
           (scaling->rows.groups == 1 || scaling->rows.groups == scaling->rows.length);
}

/* Shapes cannot prove a block size, so only those that need no config to be expected are taken. */
static bool infer_block(struct grid_axis *axis, bool exponents)
{
    const uint64_t blocks[] = {0, 1, USUAL_BLOCK, exponents ? MX_BLOCK : USUAL_BLOCK};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        const struct grid_axis inferred = blocks_of(axis->length, blocks[i]);
        if (inferred.groups == axis->groups) {
            *axis = inferred;
            return true;
        }
    }
    return false;
}

/* The config's groups name their layers by class and by regular expression; the shapes tell them apart too.
 */
static bool match_layouts(const struct quant_config *config, struct layout *found, struct scaling *scaling,
                          struct error *err)
{
    for (const struct layout *layout = config->layouts; layout < config->layouts + config->layout_count;
         layout++) {
        const struct grid_axis rows = blocks_of(scaling->rows.length, layout->block_rows),
                               columns = blocks_of(scaling->columns.length, layout->block_columns);
        if ((found->bits && layout->bits != found->bits) || layout->is_float != found->is_float ||
            rows.groups != scaling->rows.groups || columns.groups != scaling->columns.groups)
            continue;
        if (scaling->rows.block &&
            (scaling->rows.block != rows.block || scaling->columns.block != columns.block))
            return fail(err, ERR_UNSUPPORTED, "its scales fit several of the config's group sizes");
        /* Where groups differ in these parts, a layer that lacks one has none, unless another shard may. */
        if (!scaling->rows.block || config->files->lone_shard) {
            found->has_zeros |= layout->has_zeros;
            found->has_index |= layout->has_index;
        } else {
            found->has_zeros &= layout->has_zeros;
            found->has_index &= layout->has_index;
        }
        scaling->rows = rows;
        scaling->columns = columns;
    }
    return true;
}

static bool choose_blocks(const struct weight *weight, size_t part, const struct shape *shape,
                          struct layout *layout, struct scaling *scaling, struct error *err)
{
    const struct quant_config *config = weight->config;
    if (!match_layouts(config, layout, scaling, err))
        return false;
    if (scaling->rows.block)
        return true;
    /* A model of FP8 blocks may scale a few layers more simply, and then stores no grid for them. */
    const bool simpler =
        layout->is_float && part_of(weight, part)->rank < shape->rank && has_one_group_a_row(scaling);
    if (config->layout_count && !simpler)
        return fail_shape(weight, part, "a scale for each block of the config's size", err);
    const bool exponents = holds_exponents(part_of(weight, part));
    if (infer_block(&scaling->rows, exponents) && infer_block(&scaling->columns, exponents))
        return true;
    if (!require_config(weight, "the size of its blocks", err))
        return false;
    if (scaling->rows.length % scaling->rows.groups || scaling->columns.length % scaling->columns.groups)
        return fail_shape(weight, part, "a scale for the tensor, each row or each block", err);
    return fail(err, ERR_UNSUPPORTED, "the config does not give the size of its blocks");
}

bool fit_grid(const struct weight *weight, size_t part, const struct shape *shape, struct layout *layout,
              struct scaling *scaling, struct error *err)
{
    if (!require_part(weight, part, err))
        return false;
    const struct tensor *scales = weight->parts[part]->tensor;
    const bool exponents = scales->dtype == DT_U8 && layout->is_float;
    if ((!exponents && !require_floats(weight, part, err)) ||
        (holds_exponents(scales) && !require_scales_in_rows(weight, part, err)))
        return false;
    if (!count_groups(scales, shape, scaling))
        return fail_shape(weight, part, "a scale for the tensor, each row or each block", err);
    return choose_blocks(weight, part, shape, layout, scaling, err) &&
           (scaling->scales = exponents ? tensor_e8m0(weight->arena, scales, err) : scales);
}
