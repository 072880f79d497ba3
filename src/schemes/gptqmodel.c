/* GPTQModel takes one from its zero points by subtracting a constant from each packed word, so a zero point
 * of 0 borrows from its neighbour. Adding the constant back gives the words of gptq_v2. */
#include "schemes/gptqmodel.h"

#include "base/text.h"

/* 32 codes of 3 bits fill this many words. */
enum { PERIOD = 3 };

struct raised {
    struct tensor tensor;
    const struct tensor *words;
    const uint32_t *addends;
};

static bool compute_raised(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                           struct error *err)
{
    const struct raised *raised = (const struct raised *)tensor;
    if (!tensor_elements(raised->words, DT_I32, first, count, out, err))
        return false;
    for (size_t i = 0; i < count; i++, out += sizeof(uint32_t))
        put_u32(out, get_u32(out) + raised->addends[(first + i) % tensor_row_length(tensor) % PERIOD]);
    return true;
}

static bool check_raised(const struct tensor *tensor, struct error *err)
{
    return tensor_check(((const struct raised *)tensor)->words, err);
}

bool mend_gptqmodel_zeros(const struct weight *weight, struct packing *zeros, struct error *err)
{
    /* Those for 3 bits are not a 1 in each field. Release 7 gave them up, and subtracts from each field. */
    static const uint32_t addends[][PERIOD] = {
        [2] = {0x55555555, 0x55555555, 0x55555555},
        [3] = {0x24924924, 0x92492492, 0x49249249},
        [4] = {0x11111111, 0x11111111, 0x11111111},
        [8] = {0x01010101, 0x01010101, 0x01010101},
    };
    static const struct tensor_kind kind = {.compute = compute_raised, .check = check_raised};
    const char *version = weight->config->gptqmodel_version;
    const uint8_t bits = zeros->fields.bits;
    if (!version || !zeros->fields.increment || (bits == 3 && strtoul(version, NULL, 10) >= 7))
        return true;
    if (bits == 3 && starts_with(version, "6.1."))
        return fail(err, ERR_UNSUPPORTED, "GPTQModel 6.1 stored 3-bit zero points in either of two ways");
    const struct shape shape = tensor_shape(zeros->words);
    struct raised *raised = tensor_new(weight->arena, sizeof *raised, &kind, DT_I32, &shape, err);
    if (!raised)
        return false;
    *raised = (struct raised){raised->tensor, zeros->words, addends[bits]};
    zeros->words = &raised->tensor;
    zeros->fields.increment = 0;
    return true;
}
