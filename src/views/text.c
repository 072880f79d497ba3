/* text/: CSV in cells of one width, so that an offset tells its element. */
#include "convert/kernels.h"
#include "views/decimal.h"
#include "views/tensor_views.h"

/* Enough to be worth the check of the source that each read makes. */
enum { BATCH_ELEMS = 4096 };

/* Integers are read as stored, and other values as the float that holds them. */
static enum dtype printed_dtype(enum dtype stored)
{
    return dtype_is_real(stored) && stored != DT_F64 ? DT_F32 : stored;
}

/* With the comma or newline that ends it. */
static size_t cell_width(enum dtype dtype)
{
    static const uint8_t widths[DT_COUNT] = {[DT_F32] = F32_CELL_BYTES - 1,
                                             [DT_F64] = F64_WIDTH,
                                             [DT_BOOL] = 1,
                                             [DT_U8] = 3,
                                             [DT_I8] = 4,
                                             [DT_U16] = 5,
                                             [DT_I16] = 6,
                                             [DT_U32] = 10,
                                             [DT_I32] = 11,
                                             [DT_U64] = 20,
                                             [DT_I64] = 20};
    return widths[dtype] + 1;
}

static void format_integers(char *out, enum dtype dtype, const uint8_t *values, size_t count)
{
    const size_t pitch = cell_width(dtype), size = dtypes[dtype].block_bytes;
    const uint64_t mask = UINT64_MAX >> (64 - 8 * size);
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = get_u64(values + i * size) & mask;
        const bool negative = dtypes[dtype].class == CLASS_SIGNED && bits > mask / 2;
        const uint64_t magnitude = negative ? -bits & mask : bits;
        format_integer(out + i * pitch, pitch - 1, dtype == DT_BOOL ? bits != 0 : magnitude, negative);
    }
}

static bool format_cells(const struct file *file, uint64_t first, size_t count, char *out, struct error *err)
{
    const struct file elements = tensor_file(file->name, file->subject, file->dtype);
    const size_t pitch = cell_width(file->dtype), size = dtypes[file->dtype].block_bytes;
    /* An integer of any size is loaded as eight bytes. */
    uint8_t values[(BATCH_ELEMS + 1) * sizeof(uint64_t)];
    put_u64(values + count * size, 0);
    if (!elements.read(&elements, first * size, count * size, values, err))
        return false;
    if (file->dtype == DT_F32)
        kernels.format_f32(out, values, count);
    else if (file->dtype == DT_F64)
        format_f64s(out, pitch, values, count);
    else
        format_integers(out, file->dtype, values, count);
    const uint64_t row_length = tensor_row_length(file->subject);
    for (size_t i = 1; file->dtype != DT_F32 && i <= count; i++)
        out[i * pitch - 1] = ',';
    for (uint64_t i = row_length - first % row_length; i <= count; i += row_length)
        out[i * pitch - 1] = '\n';
    return true;
}

static bool read_text(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                      struct error *err)
{
    const size_t pitch = cell_width(file->dtype);
    for (size_t taken; length; offset += taken, out += taken, length -= taken) {
        const size_t skip = offset % pitch;
        const bool whole = skip == 0 && length >= pitch;
        const size_t cells = whole ? min_u64(length / pitch, BATCH_ELEMS) : 1;
        char cell[F64_WIDTH + 1];
        if (!format_cells(file, offset / pitch, cells, whole ? (char *)out : cell, err))
            return false;
        taken = min_u64(length, cells * pitch - skip);
        if (!whole)
            memcpy(out, cell + skip, taken);
    }
    return true;
}

bool open_text(const struct view *view, const struct entry *entry, struct file *out, struct error *err)
{
    const struct tensor *tensor = entry->tensor;
    const enum dtype dtype = printed_dtype(tensor->dtype);
    *out = (struct file){
        tensor->elems * cell_width(dtype), read_text, tensor, dtype, tensor->costly, entry->name};
    return require_convertible(tensor, view->dtype, err);
}
