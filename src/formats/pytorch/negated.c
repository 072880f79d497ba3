#include "formats/pytorch/negated.h"

struct negated {
    struct tensor tensor;
    const struct tensor *base;
    bool real, imaginary;
};

static void flip_signs(uint8_t *sign_byte, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        sign_byte[i * size] ^= 0x80;
}

static void negate_integers(uint8_t *elements, size_t count, size_t size)
{
    for (; count; count--, elements += size) {
        uint64_t integer = 0;
        memcpy(&integer, elements, size);
        integer = -integer;
        memcpy(elements, &integer, size);
    }
}

static bool compute_negated(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                            struct error *err)
{
    const struct negated *negated = (const struct negated *)tensor;
    const enum dtype_class class = dtypes[tensor->dtype].class;
    const size_t size = dtypes[tensor->dtype].block_bytes;
    if (!tensor_elements(negated->base, tensor->dtype, first, count, out, err))
        return false;
    if (negated->imaginary && class == CLASS_COMPLEX)
        flip_signs(out + size - 1, count, size);
    if (negated->real && (class == CLASS_COMPLEX || class == CLASS_FLOAT))
        flip_signs(out + (class == CLASS_COMPLEX ? size / 2 : size) - 1, count, size);
    else if (negated->real)
        negate_integers(out, count, size);
    return true;
}

static bool check_negated(const struct tensor *tensor, struct error *err)
{
    return tensor_check(((const struct negated *)tensor)->base, err);
}

/* torch cannot negate bools, nor floats of one byte or less. */
bool can_negate(enum dtype dtype)
{
    return dtypes[dtype].block_bytes > 1 || dtype == DT_I8 || dtype == DT_U8;
}

const struct tensor *tensor_negated(struct arena *arena, const struct tensor *base, bool real, bool imaginary,
                                    struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_negated, .check = check_negated};
    const struct shape shape = tensor_shape(base);
    struct negated *negated = tensor_new(arena, sizeof *negated, &kind, base->dtype, &shape, err);
    if (!negated)
        return NULL;
    *negated = (struct negated){negated->tensor, base, real, imaginary};
    negated->tensor.costly = base->costly;
    return &negated->tensor;
}
