/* images/: a heat map. Blue is negative, white zero and red positive. */
#include <math.h>
#include <stdio.h>

#include "analysis/extremes.h"
#include "views/png.h"
#include "views/summary.h"
#include "views/tensor_views.h"

enum { MAX_SIDE = 1024, ENLARGED_SIDE = 512, MIN_SIDE = 32, MAX_ZOOM = 64 };

/* A shade is a magnitude: linear up to the scale's full colour, then darker until OUTLIER_RATIO times that.
 */
enum { FULL_SHADE = 100, OUTLIER_SHADE = 126, OUTLIER_RATIO = 8 };

/* A pixel is twice its shade, plus one if it is negative, or else one of these. */
enum { OUTLIER_PIXEL = 2 * OUTLIER_SHADE, INF_PIXEL = OUTLIER_PIXEL + 2, NAN_PIXEL };

/* One pixel in a million is lost to the eye, so the few that matter get a ring. */
enum { MAX_RINGS = 32, RING_INSIDE = 8, RING_OUTSIDE = 11 };

struct layout {
    struct grid grid;
    size_t zoom_x, zoom_y, width, height;
};

static struct layout layout_of(const struct tensor *tensor)
{
    const struct grid grid = grid_of(tensor, MAX_SIDE);
    const size_t columns = grid.columns.cells, rows = grid.rows.cells;
    const size_t zoom = min_u64(ENLARGED_SIDE / max_u64(columns, rows), MAX_ZOOM);
    const size_t zoom_x = max_u64(zoom, div_up(MIN_SIDE, columns)),
                 zoom_y = max_u64(zoom, div_up(MIN_SIDE, rows));
    return (struct layout){grid, zoom_x, zoom_y, columns * zoom_x, rows * zoom_y};
}

static void fill_palette(uint8_t palette[256][3])
{
    static const struct {
        int shade;
        uint8_t colours[2][3];
    } stops[] = {
        {0, {{255, 255, 255}, {255, 255, 255}}},
        {FULL_SHADE / 2, {{246, 160, 125}, {135, 185, 225}}},
        {FULL_SHADE, {{200, 35, 40}, {30, 100, 190}}},
        {OUTLIER_SHADE, {{50, 0, 0}, {0, 0, 60}}},
    };
    size_t stop = 1;
    for (int pixel = 0; pixel < INF_PIXEL; pixel++) {
        stop += pixel / 2 > stops[stop].shade;
        const int before = pixel / 2 - stops[stop - 1].shade, after = stops[stop].shade - pixel / 2;
        const uint8_t *from = stops[stop - 1].colours[pixel % 2], *to = stops[stop].colours[pixel % 2];
        for (size_t i = 0; i < 3; i++)
            palette[pixel][i] = (from[i] * after + to[i] * before) / (before + after);
    }
    memcpy(palette[INF_PIXEL], (uint8_t[]){255, 0, 255}, 3);
    memcpy(palette[NAN_PIXEL], (uint8_t[]){0, 200, 0}, 3);
}

/* Cells are counted by their first 16 bits, which places a quantile within a few percent. */
enum { BUCKET_SHIFT = 16, BUCKETS = 1 << (32 - BUCKET_SHIFT) };

static double quantile(const struct tensor *tensor, const uint32_t *buckets, size_t rank)
{
    uint32_t bucket = 0;
    for (size_t seen = buckets[0]; seen <= rank; seen += buckets[bucket])
        bucket++;
    return extreme_value(tensor, bucket ? bucket << BUCKET_SHIFT : 1 << BUCKET_SHIFT);
}

/* The magnitude that gets the full colour: the 99th percentile of the cells that are finite and not zero,
 * unless that is itself far out. */
static bool choose_scale(const struct tensor *tensor, const extreme *cells, size_t count, double *out,
                         struct error *err)
{
    uint32_t *buckets = allocate(BUCKETS, sizeof *buckets, err);
    if (!buckets)
        return false;
    const extreme least = 2, finite_span = infinite_cell(tensor) - least;
    size_t counted = 0;
    for (size_t i = 0; i < count; i++) {
        const bool counts = cells[i] - least < finite_span;
        buckets[cells[i] >> BUCKET_SHIFT] += counts;
        counted += counts;
    }
    *out = counted ? fmin(quantile(tensor, buckets, (counted - 1) * 99 / 100),
                          OUTLIER_RATIO * quantile(tensor, buckets, (counted - 1) * 3 / 4))
                   : 1;
    free(buckets);
    return true;
}

static uint8_t pixel_of(double value, double scale)
{
    if (!isfinite(value))
        return isnan(value) ? NAN_PIXEL : INF_PIXEL;
    const double ratio = fabs(value) / scale;
    if (ratio >= OUTLIER_RATIO)
        return OUTLIER_PIXEL + (value < 0);
    const double beyond = (ratio - 1) / (OUTLIER_RATIO - 1) * (OUTLIER_SHADE - FULL_SHADE);
    const int shade = (int)(ratio > 1 ? FULL_SHADE + beyond : ratio * FULL_SHADE + 0.5);
    return 2 * shade + (value < 0);
}

/* pixel_of() as a table. A step is a range of cells whose pixel depends only on the sign. */
struct shading {
    struct step {
        extreme last;
        uint8_t pixels[2];
    } steps[NAN_PIXEL + 1];
    uint8_t first_step[BUCKETS];
    extreme last_ordinary; /* the cells past it are outliers, Inf or NaN */
};

/* The pixel of a negative cell never falls as the cell grows, so bisection finds where a step ends. */
static void fill_shading(struct shading *shading, const struct tensor *tensor, double scale)
{
    for (uint64_t index = 0, first = 0; first <= UINT32_MAX; index++) {
        const uint8_t negative = pixel_of(extreme_value(tensor, first + 1), scale);
        uint64_t last = first + 1;
        for (uint64_t jump = 1U << 31; jump > 1; jump /= 2)
            if (last + jump <= UINT32_MAX && pixel_of(extreme_value(tensor, last + jump), scale) == negative)
                last += jump;
        shading->steps[index] =
            (struct step){last, {pixel_of(extreme_value(tensor, first), scale), negative}};
        const size_t bucket = div_up(first, 1 << BUCKET_SHIFT);
        memset(shading->first_step + bucket, (int)index, (last >> BUCKET_SHIFT) + 1 - bucket);
        if (negative < OUTLIER_PIXEL)
            shading->last_ordinary = last;
        first = last + 1;
    }
}

static uint8_t look_up_pixel(const struct shading *shading, extreme cell)
{
    size_t index = shading->first_step[cell >> BUCKET_SHIFT];
    /* A bucket often holds the end of one step, which would be a hard branch to predict, but seldom two. */
    index += cell > shading->steps[index].last;
    while (cell > shading->steps[index].last)
        index++;
    return shading->steps[index].pixels[cell & 1];
}

static void paint_cells(struct picture *picture, const struct layout *layout, const extreme *cells,
                        const struct shading *shading)
{
    const size_t columns = layout->grid.columns.cells;
    uint8_t *out = picture->pixels;
    for (size_t row = 0; row < layout->grid.rows.cells; row++) {
        for (size_t column = 0; column < columns; column++)
            out[column] = look_up_pixel(shading, *cells++);
        for (size_t column = columns; layout->zoom_x > 1 && column-- > 0;)
            memset(out + column * layout->zoom_x, out[column], layout->zoom_x);
        out += picture->width;
        for (size_t copy = 1; copy < layout->zoom_y; copy++)
            out = mempcpy(out, out - picture->width, picture->width);
    }
}

static uint8_t *middle_of(const struct picture *picture, const struct layout *layout, size_t cell)
{
    const size_t row = cell / layout->grid.columns.cells, column = cell % layout->grid.columns.cells;
    return picture->pixels + (row * layout->zoom_y + layout->zoom_y / 2) * picture->width +
           column * layout->zoom_x + layout->zoom_x / 2;
}

/* In the colour of its middle, and never over another pixel that matters. */
static void draw_ring(struct picture *picture, const uint8_t *middle)
{
    const size_t at = middle - picture->pixels;
    for (int down = -RING_OUTSIDE; down <= RING_OUTSIDE; down++) {
        for (int right = -RING_OUTSIDE; right <= RING_OUTSIDE; right++) {
            const size_t x = at % picture->width + right, y = at / picture->width + down;
            const int square = down * down + right * right;
            if (square >= RING_INSIDE * RING_INSIDE && square < RING_OUTSIDE * RING_OUTSIDE &&
                x < picture->width && y < picture->height &&
                picture->pixels[y * picture->width + x] < OUTLIER_PIXEL)
                picture->pixels[y * picture->width + x] = *middle;
        }
    }
}

/* Rings the cells of each kind that is rare, and the largest outlier even among many. */
static void draw_rings(struct picture *picture, const struct layout *layout, const extreme *cells,
                       size_t count, extreme last_ordinary)
{
    enum { KINDS = NAN_PIXEL + 1 - OUTLIER_PIXEL };
    size_t found[KINDS][MAX_RINGS] = {0}, counts[KINDS] = {0}, largest = count;
    for (size_t cell = 0; cell < count; cell++) {
        if (cells[cell] <= last_ordinary)
            continue;
        const uint8_t pixel = *middle_of(picture, layout, cell);
        found[pixel - OUTLIER_PIXEL][counts[pixel - OUTLIER_PIXEL]++ % MAX_RINGS] = cell;
        if (pixel < INF_PIXEL && (largest == count || cells[cell] > cells[largest]))
            largest = cell;
    }
    for (int kind = KINDS - 1; kind >= 0; kind--)
        for (size_t i = 0; counts[kind] <= MAX_RINGS && i < counts[kind]; i++)
            draw_ring(picture, middle_of(picture, layout, found[kind][i]));
    if (largest < count)
        draw_ring(picture, middle_of(picture, layout, largest));
}

static bool write_image(const struct tensor *tensor, uint8_t *out, size_t size, struct error *err)
{
    (void)size;
    const struct layout layout = layout_of(tensor);
    const struct grid *grid = &layout.grid;
    struct picture picture = {layout.width, layout.height,
                              .pixels = allocate(layout.width, layout.height, err)};
    extreme *cells = picture.pixels ? find_extremes(tensor, grid, err) : NULL;
    const size_t count = grid->rows.cells * grid->columns.cells;
    double scale;
    const bool ok = cells && choose_scale(tensor, cells, count, &scale, err);
    if (ok) {
        fill_palette(picture.palette);
        struct shading shading;
        fill_shading(&shading, tensor, scale);
        paint_cells(&picture, &layout, cells, &shading);
        if (min_u64(layout.zoom_x, layout.zoom_y) < RING_INSIDE)
            draw_rings(&picture, &layout, cells, count, shading.last_ordinary);
        snprintf(picture.comment, sizeof picture.comment, "full colour at %.3g; %zu x %zu elements a cell",
                 scale, grid->rows.elems_per_cell, grid->columns.elems_per_cell);
        png_write(&picture, out);
    }
    free(cells);
    free(picture.pixels);
    return ok;
}

static bool read_image(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                       struct error *err)
{
    return read_summary(file, write_image, offset, length, out, err);
}

bool open_image(const struct view *view, const struct entry *entry, struct file *out, struct error *err)
{
    const struct layout layout = layout_of(entry->tensor);
    *out = (struct file){
        png_size(layout.width, layout.height), read_image, entry->tensor, view->dtype, true, entry->name};
    return require_convertible(entry->tensor, view->dtype, err);
}
