#include "views/models/overflow.h"

#include <math.h>

#include "base/log.h"

/* Halfway from f16's largest value to 2^16, where rounding first gives Inf. */
#define F16_OVERFLOW 65520.0F

/* Adding 1 to an exponent of all ones carries into the sign's place. `offset` says which bytes are high. */
static bool any_not_finite(const uint8_t *halves, uint64_t offset, size_t length)
{
    typedef uint8_t bytes __attribute__((vector_size(16)));
    enum { EXPONENT = 0x7C, EXPONENT_ONE = 0x04, CARRY = 0x80, STEP = 4 * sizeof(bytes) };
    bytes carries = {0}, some[STEP / sizeof(bytes)];
    size_t done = 0;
    for (; done + STEP <= length; done += STEP) {
        memcpy(some, halves + done, STEP);
        carries |= ((some[0] & EXPONENT) + EXPONENT_ONE) | ((some[1] & EXPONENT) + EXPONENT_ONE) |
                   ((some[2] & EXPONENT) + EXPONENT_ONE) | ((some[3] & EXPONENT) + EXPONENT_ONE);
    }
    for (; done < length; done++)
        carries[done % 2] |= (halves[done] & EXPONENT) + EXPONENT_ONE;
    unsigned found = 0;
    for (size_t lane = 1 - offset % 2; lane < sizeof carries; lane += 2)
        found |= carries[lane];
    return found & CARRY;
}

/* An Inf or a NaN may have been stored as one, so the values are read again. */
static bool log_overflow(const struct file *file, uint64_t first, uint64_t end, struct error *err)
{
    double values[2048];
    for (size_t count; first < end; first += count) {
        count = min_u64(end - first, COUNT_OF(values));
        if (!tensor_read(file->subject, DT_F64, first * sizeof *values, count * sizeof *values,
                         (uint8_t *)values, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (isfinite(values[i]) && fabsf((float)values[i]) >= F16_OVERFLOW) {
                log_warning("tensor " QUOTED
                            " has values too large for f16, which become Inf; use bf16 or f32",
                            file->name);
                return true;
            }
        }
    }
    return true;
}

static bool read_watched(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                         struct error *err)
{
    const struct file plain = tensor_file(file->name, file->subject, DT_F16);
    return plain.read(&plain, offset, length, out, err) &&
           (!any_not_finite(out, offset, length) ||
            log_overflow(file, offset / 2, div_up(offset + length, 2), err));
}

struct file weight_file(const char *name, const struct tensor *tensor, enum dtype dtype)
{
    struct file file = tensor_file(name, tensor, dtype);
    if (dtype == DT_F16 && tensor->dtype != DT_F16)
        file.read = read_watched;
    return file;
}
