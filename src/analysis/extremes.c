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

/* The rows of cells that one part of a sweep reaches. */
struct band {
    uint32_t first, count;
    extreme cells[];
};

static void paint_stage(const void *context, const struct stage *stage, void *result)
{
    const struct grid *grid = context;
    const struct reduction rows = grid->rows, columns = grid->columns;
    struct band *band = result;
    struct stage_buffer buffer;
    const enum dtype measured = measured_dtype(stage->dtype);
    const uint8_t *values = stage_values(stage, measured, &buffer);
    uint64_t row = stage->first / columns.elems, column = stage->first % columns.elems;
    for (size_t done = 0, count; done < stage->count; done += count, row++, column = 0) {
        const size_t row_start = row / rows.elems_per_cell * columns.cells;
        if (!band->count)
            band->first = row_start;
        band->count = row_start + columns.cells - band->first;
        count = min_u64(stage->count - done, columns.elems - column);
        measures_of(measured)->raise_cells(band->cells + (row_start - band->first) +
                                               column / columns.elems_per_cell,
                                           values + done * dtypes[measured].block_bytes, count,
                                           column % columns.elems_per_cell, columns.elems_per_cell);
    }
}

struct canvas {
    extreme *cells;
    size_t painted;
};

/* Bands come in order, so only the row in which the last one ended has anything to keep. */
static void merge_band(void *total, const void *result)
{
    struct canvas *canvas = total;
    const struct band *band = result;
    extreme *cells = canvas->cells + band->first;
    const size_t shared = canvas->painted - band->first;
    for (size_t i = 0; i < shared; i++)
        cells[i] = max_u64(cells[i], band->cells[i]);
    memcpy(cells + shared, band->cells + shared, (band->count - shared) * sizeof *cells);
    canvas->painted = band->first + band->count;
}

extreme *find_extremes(const struct tensor *tensor, const struct grid *grid, struct error *err)
{
    const struct reduction rows = grid->rows, columns = grid->columns;
    const size_t band_rows = min_u64(rows.cells, 1 + div_up(PART_ELEMS, rows.elems_per_cell * columns.elems));
    const struct sweep sweep = {{tensor},
                                paint_stage,
                                merge_band,
                                sizeof(struct band) + band_rows * columns.cells * sizeof(extreme),
                                .context = grid};
    struct canvas canvas = {.cells = allocate(rows.cells * columns.cells, sizeof(extreme), err)};
    if (canvas.cells && sweep_run(&sweep, &canvas, err))
        return canvas.cells;
    free(canvas.cells);
    return NULL;
}

extreme infinite_cell(const struct tensor *tensor)
{
    return measured_dtype(tensor->dtype) == DT_F32 ? 0xFF000000 : 0xFFE00000;
}

double extreme_value(const struct tensor *tensor, extreme cell)
{
    const uint32_t bits = cell >> 1 | cell << 31;
    return measured_dtype(tensor->dtype) == DT_F32 ? get_f32(&bits)
                                                   : get_f64(&(uint64_t){(uint64_t)bits << 32});
}
