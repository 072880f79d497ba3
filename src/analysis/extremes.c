#include "analysis/extremes.h"

#include "analysis/sweep.h"

static struct reduction reduce(uint64_t elems, size_t max_cells)
{
    const uint64_t elems_per_cell = div_up(elems, max_cells);
    return (struct reduction){elems, elems_per_cell, div_up(elems, elems_per_cell)};
}

struct grid grid_of(const struct tensor *tensor, size_t max_side)
{
    const uint64_t elems = max_u64(tensor->elems, 1);
    uint64_t best = 1, rows = 1;
    for (size_t axis = 0; tensor->elems && axis + 1 < tensor->rank; axis++) {
        rows *= tensor->dims[axis];
        if (axis == 0 || max_u64(rows, elems / rows) < max_u64(best, elems / best))
            best = rows;
    }
    return (struct grid){reduce(best, max_side), reduce(elems / best, max_side)};
}

struct canvas {
    const struct grid *grid;
    extreme *cells;
};

/* Values are `size` bytes apart, and their first 32 bits are the last in memory. */
static uint32_t most_extreme(const uint8_t *values, size_t count, size_t size)
{
    uint32_t most = 0;
    for (size_t i = 1; i <= count; i++) {
        const uint32_t bits = get_u32(values + i * size - sizeof bits), rotated = bits << 1 | bits >> 31;
        most = rotated > most ? rotated : most;
    }
    return most;
}

static void raise_cell(extreme *cell, uint32_t value)
{
    uint32_t seen = atomic_load_explicit(cell, memory_order_relaxed);
    while (value > seen && !atomic_compare_exchange_weak(cell, &seen, value))
        continue;
}

static void paint_stage(const void *context, const struct stage *stage, void *result)
{
    (void)result;
    const struct canvas *canvas = context;
    const struct reduction rows = canvas->grid->rows, columns = canvas->grid->columns;
    struct stage_buffer buffer;
    const enum dtype measured = measured_dtype(stage->dtype);
    const uint8_t *values = stage_values(stage, measured, &buffer);
    const size_t size = dtypes[measured].block_bytes;
    for (size_t done = 0; done < stage->count;) {
        const uint64_t row = (stage->first + done) / columns.elems,
                       column = (stage->first + done) % columns.elems;
        const size_t row_end = min_u64(stage->count, done + columns.elems - column);
        extreme *cell =
            canvas->cells + row / rows.elems_per_cell * columns.cells + column / columns.elems_per_cell;
        for (uint64_t run = columns.elems_per_cell - column % columns.elems_per_cell; done < row_end;
             done += run, run = columns.elems_per_cell) {
            run = min_u64(run, row_end - done);
            raise_cell(cell++, most_extreme(values + done * size, run, size));
        }
    }
}

extreme *find_extremes(const struct tensor *tensor, const struct grid *grid, struct error *err)
{
    const struct canvas canvas = {grid,
                                  allocate(grid->rows.cells * grid->columns.cells, sizeof(extreme), err)};
    if (canvas.cells && sweep_run(&(struct sweep){{tensor}, paint_stage, .context = &canvas}, NULL, err))
        return canvas.cells;
    free((void *)canvas.cells);
    return NULL;
}

double extreme_value(const struct tensor *tensor, uint32_t cell)
{
    const uint32_t bits = cell >> 1 | cell << 31;
    return measured_dtype(tensor->dtype) == DT_F32 ? get_f32(&bits)
                                                   : get_f64(&(uint64_t){(uint64_t)bits << 32});
}
