#include "schemes/unpacked.h"

#include "convert/convert.h"
#include "convert/kernels.h"
#include "tensor/strided.h"

struct unpacked {
    struct tensor tensor;
    struct packing packing;
};

/* Part of one row. */
struct piece {
    uint64_t row, column;
    size_t count;
};

static uint64_t column_length(const struct tensor *tensor)
{
    return tensor->dims[tensor->rank - 2];
}

static bool unpack_down(const struct unpacked *unpacked, struct piece piece, uint8_t *out, struct error *err)
{
    const struct tensor *words = unpacked->packing.words;
    const struct bit_fields fields = unpacked->packing.fields;
    const uint64_t rows = column_length(&unpacked->tensor), columns = tensor_row_length(words);
    const uint64_t bit = FIELD_PLACE(fields.order, piece.row % rows) * fields.bits;
    const uint64_t first = (piece.row / rows * column_length(words) + bit / 32) * columns + piece.column;
    const bool straddles = bit % 32 + fields.bits > 32;
    uint8_t next[PIECE_ELEMS * sizeof(uint32_t)];
    if (!tensor_elements(words, words->dtype, first, piece.count, out, err) ||
        (straddles && !tensor_elements(words, words->dtype, first + columns, piece.count, next, err)))
        return false;
    kernels.extract_field(out, straddles ? next : NULL, piece.count, bit % 32, fields);
    return true;
}

static bool unpack_along(const struct unpacked *unpacked, struct piece piece, uint8_t *out, struct error *err)
{
    const struct packing *packing = &unpacked->packing;
    const struct tensor *words = packing->words;
    const size_t word_bytes = dtypes[words->dtype].block_bytes, skip = piece.column % FIELD_BLOCK;
    const size_t blocks = div_up(skip + piece.count, FIELD_BLOCK);
    const size_t block_bytes = (size_t)packing->fields.bits * FIELD_BLOCK / 8;
    const uint64_t row_words = words->elems / (unpacked->tensor.elems / tensor_row_length(&unpacked->tensor));
    const uint64_t first = piece.column / FIELD_BLOCK * block_bytes / word_bytes;
    const size_t count = min_u64(blocks * block_bytes / word_bytes, row_words - first);

    /* A row may end inside a block, and the kernel loads a little past the last one. */
    enum { PADDING = 2 * FIELD_BLOCK };
    _Alignas(64) uint8_t bytes[PIECE_ELEMS + PADDING];
    _Alignas(64) float table[16], values[PIECE_ELEMS];
    const uint64_t start = piece.row * row_words + first, padded = count + PADDING / word_bytes;
    const uint8_t *in_place = start + padded <= words->elems ? tensor_peek(words, start, padded) : NULL;
    memset(bytes + count * word_bytes, 0, PADDING);
    if ((!in_place && !tensor_elements(words, words->dtype, start, count, bytes, err)) ||
        (packing->table && !tensor_elements(packing->table, DT_F32, 0, 16, (uint8_t *)table, err)))
        return false;
    const bool whole_blocks = piece.count == blocks * FIELD_BLOCK;
    kernels.unpack_fields(whole_blocks ? out : (uint8_t *)values, in_place ? in_place : bytes, blocks,
                          packing->fields, packing->table ? table : NULL);
    if (!whole_blocks)
        memcpy(out, values + skip, piece.count * sizeof(float));
    return true;
}

static bool compute_unpacked(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                             struct error *err)
{
    const struct unpacked *unpacked = (const struct unpacked *)tensor;
    const uint64_t columns = tensor_row_length(tensor);
    for (size_t taken; count; first += taken, count -= taken, out += taken * sizeof(float)) {
        const uint64_t column = first % columns;
        taken = min_u64(min_u64(count, columns - column), PIECE_ELEMS - column % FIELD_BLOCK);
        if (!(unpacked->packing.down_columns ? unpack_down : unpack_along)(
                unpacked, (struct piece){first / columns, column, taken}, out, err))
            return false;
    }
    return true;
}

static bool check_unpacked(const struct tensor *tensor, struct error *err)
{
    const struct packing *packing = &((const struct unpacked *)tensor)->packing;
    return tensor_check(packing->words, err) && (!packing->table || tensor_check(packing->table, err));
}

static const struct tensor *new_unpacked(struct arena *arena, const struct tensor_kind *kind,
                                         const struct packing *packing, const struct shape *shape,
                                         struct error *err)
{
    struct unpacked *unpacked = tensor_new(arena, sizeof *unpacked, kind, DT_F32, shape, err);
    if (!unpacked)
        return NULL;
    unpacked->packing = *packing;
    return &unpacked->tensor;
}

const struct tensor *tensor_unpacked(struct arena *arena, const struct packing *packing,
                                     const struct shape *shape, struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_unpacked, .check = check_unpacked};
    return new_unpacked(arena, &kind, packing, shape, err);
}

const struct tensor *unpacked_transposed(struct arena *arena, const struct tensor *unpacked,
                                         struct error *err)
{
    struct packing packing = ((const struct unpacked *)unpacked)->packing;
    packing.down_columns = !packing.down_columns;
    packing.words = tensor_reverse_axes(arena, packing.words, err);
    const struct shape shape = {2, {unpacked->dims[1], unpacked->dims[0]}};
    return packing.words ? tensor_unpacked(arena, &packing, &shape, err) : NULL;
}

static const uint8_t *peek_e2m1_table(const struct tensor *tensor, uint64_t first, uint64_t count)
{
    static const float values[16] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    (void)tensor, (void)count;
    return (const uint8_t *)(values + first);
}

static bool check_nothing(const struct tensor *tensor, struct error *err)
{
    (void)tensor, (void)err;
    return true;
}

const struct tensor *tensor_e2m1(struct arena *arena, const struct tensor *bytes, struct error *err)
{
    static const struct tensor_kind kind = {.peek = peek_e2m1_table, .check = check_nothing};
    static const struct tensor table = {&kind, .elems = 16, .dtype = DT_F32};
    return tensor_unpacked(arena, &(struct packing){bytes, &table, .fields.bits = 4},
                           &(struct shape){1, {2 * bytes->elems}}, err);
}

static bool compute_e8m0(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                         struct error *err)
{
    const struct tensor *words = ((const struct unpacked *)tensor)->packing.words;
    uint8_t bytes[PIECE_ELEMS];
    for (size_t done = 0; done < count; done += PIECE_ELEMS) {
        const size_t taken = min_u64(PIECE_ELEMS, count - done);
        if (!tensor_elements(words, words->dtype, first + done, taken, bytes, err))
            return false;
        convert(DT_F32, out + done * sizeof(float), DT_F8_E8M0, bytes, taken);
    }
    return true;
}

const struct tensor *tensor_e8m0(struct arena *arena, const struct tensor *bytes, struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_e8m0, .check = check_unpacked};
    const struct shape shape = tensor_shape(bytes);
    return new_unpacked(arena, &kind, &(struct packing){.words = bytes}, &shape, err);
}
