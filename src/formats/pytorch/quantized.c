#include "formats/pytorch/quantized.h"

#include "convert/convert.h"

/* The loops run over a whole batch, whatever part of it is wanted, so that compilers vectorise them. */
enum { BATCH = 512 };

struct dequantized {
    struct tensor tensor;
    const struct tensor *codes;
    const struct tensor *scales, *zero_points; /* NULL if one of each serves all */
    uint64_t run;                              /* of consecutive elements in one channel */
    float scale;
    int32_t zero_point;
};

/* The difference is exact, and the product is in f32. */
static bool batch_per_tensor(const struct dequantized *d, uint64_t first, size_t count,
                             float *restrict values, struct error *err)
{
    const float scale = d->scale, zero_point = (float)d->zero_point;
    if (d->codes->dtype != DT_I32) {
        if (!tensor_elements(d->codes, DT_F32, first, count, (uint8_t *)values, err))
            return false;
        for (size_t i = 0; i < BATCH; i++)
            values[i] = (values[i] - zero_point) * scale;
        return true;
    }
    uint32_t codes[BATCH] = {0};
    const uint32_t zero_code = d->zero_point;
    if (!tensor_elements(d->codes, DT_I32, first, count, (uint8_t *)codes, err))
        return false;
    for (size_t i = 0; i < BATCH; i++)
        values[i] = (float)(int32_t)(codes[i] - zero_code) * scale;
    return true;
}

/* Writes the parameter of each of `count` elements. */
static bool spread(const struct tensor *parameters, uint64_t run, uint64_t first, size_t count, double *out,
                   struct error *err)
{
    double channels[BATCH];
    while (count) {
        const uint64_t channel = first / run % parameters->elems;
        const size_t wanted = min_u64(div_up(first % run + count, run), parameters->elems - channel);
        if (!tensor_elements(parameters, DT_F64, channel, wanted, (uint8_t *)channels, err))
            return false;
        for (size_t c = 0, left = run - first % run; c < wanted; c++, left = run)
            for (; left && count; left--, count--, first++)
                *out++ = channels[c];
    }
    return true;
}

/* The difference is in f32, and the product in f64. */
static bool batch_per_channel(const struct dequantized *d, uint64_t first, size_t count,
                              float *restrict values, struct error *err)
{
    double scales[BATCH] = {0}, zero_points[BATCH] = {0};
    if (!tensor_elements(d->codes, DT_F32, first, count, (uint8_t *)values, err) ||
        !spread(d->scales, d->run, first, count, scales, err) ||
        !spread(d->zero_points, d->run, first, count, zero_points, err))
        return false;
    for (size_t i = 0; i < BATCH; i++)
        values[i] = (float)((values[i] - (float)zero_points[i]) * scales[i]);
    return true;
}

static bool compute_dequantized(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                                struct error *err)
{
    const struct dequantized *d = (const struct dequantized *)tensor;
    float values[BATCH] = {0};
    for (size_t done = 0; done < count; done += BATCH) {
        const size_t taken = min_u64(BATCH, count - done);
        if (!(d->scales ? batch_per_channel : batch_per_tensor)(d, first + done, taken, values, err))
            return false;
        memcpy(out + done * sizeof *values, values, taken * sizeof *values);
    }
    return true;
}

/* The parameters lie in the same file as the codes. */
static bool check_dequantized(const struct tensor *tensor, struct error *err)
{
    return tensor_check(((const struct dequantized *)tensor)->codes, err);
}

static const struct tensor *new_dequantized(struct arena *arena, struct dequantized fields, struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_dequantized, .check = check_dequantized};
    const enum dtype dtype = fields.codes->dtype;
    if (dtype != DT_I8 && dtype != DT_U8 && dtype != DT_I32) {
        set_error(err, ERR_CORRUPT, "it is quantized, but its storage is of %s", dtypes[dtype].name);
        return NULL;
    }
    const struct shape shape = tensor_shape(fields.codes);
    struct dequantized *d = tensor_new(arena, sizeof *d, &kind, DT_F32, &shape, err);
    if (!d)
        return NULL;
    fields.tensor = d->tensor;
    fields.tensor.costly = fields.codes->costly;
    *d = fields;
    return &d->tensor;
}

const struct tensor *dequantized_per_tensor(struct arena *arena, const struct tensor *codes, double scale,
                                            int64_t zero_point, struct error *err)
{
    return new_dequantized(
        arena, (struct dequantized){.codes = codes, .scale = (float)scale, .zero_point = (int32_t)zero_point},
        err);
}

static bool fits_axis(const struct tensor *parameters, const struct tensor *codes, uint64_t axis)
{
    return axis < codes->rank && parameters->elems == codes->dims[axis] &&
           can_convert(DT_F64, parameters->dtype);
}

const struct tensor *dequantized_per_channel(struct arena *arena, const struct tensor *codes,
                                             const struct tensor *scales, const struct tensor *zero_points,
                                             uint64_t axis, struct error *err)
{
    if (!fits_axis(scales, codes, axis) || !fits_axis(zero_points, codes, axis)) {
        set_error(err, ERR_CORRUPT, "its scales or zero points do not fit its axis %zu", axis);
        return NULL;
    }
    uint64_t run = 1;
    while (++axis < codes->rank)
        run *= codes->dims[axis];
    return new_dequantized(
        arena, (struct dequantized){.codes = codes, .scales = scales, .zero_points = zero_points, .run = run},
        err);
}
