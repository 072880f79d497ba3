#include "schemes/fp4.h"

bool decode_fp4(struct weight *weight, const struct shape *bytes, const struct tensor *scales, uint64_t block,
                struct error *err)
{
    const struct tensor *codes = part_of(weight, 0);
    const size_t last = bytes->rank - 1;
    struct shape shape = *bytes, grid = *bytes;
    shape.dims[last] *= 2;
    grid.dims[last] = shape.dims[last] / block;
    if (shape.dims[last] % block)
        return fail_shape(weight, 0, "rows of whole blocks", err);
    const struct scaling scaling = {tensor_e2m1(weight->arena, codes, err), scales, .rows = blocks_of(1, 0),
                                    .columns = blocks_of(2 * codes->elems, block)};
    return require_shape(weight, 1, &grid, err) &&
           (weight->tensor = tensor_scaled(weight->arena, &scaling, &shape, err));
}
