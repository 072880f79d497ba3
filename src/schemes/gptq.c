/* GPTQ stores the transpose of the weight.  w[o][i] = (code[i][o] - zero[g][o]) * scale[g][o], g = g_idx[i]
 *
 *     qweight  i32 [in * bits / 32, out]       each column is a stream of bits
 *     qzeros   i32 [groups, out * bits / 32]   each row is one
 *     scales       [groups, out]
 *     g_idx    i32 [in]
 *
 * The first format stores each zero less one, wrapping around; gptq_v2 stores it as it is. */
#include <strings.h>

#include "schemes/gptqmodel.h"

enum { QWEIGHT, QZEROS, SCALES, G_IDX };

static bool read_format(const struct weight *weight, struct bit_fields *zeros, struct error *err)
{
    static const char *const formats[] = {"gptq", "gptq_v2", NULL};
    if (!require_config(weight, "GPTQ's convention for zero points", err) ||
        !require_setting(weight, "checkpoint_format", formats, err) ||
        !require_setting(weight, "format", formats, err))
        return false;
    const char *format =
        config_text(weight->config, "checkpoint_format", config_text(weight->config, "format", "gptq"));
    zeros->increment = strcasecmp(format, "gptq") == 0;
    return strcasecmp(format, config_text(weight->config, "format", format)) == 0 ||
           fail(err, ERR_UNSUPPORTED, "the config's format and checkpoint_format disagree");
}

/* GPTQModel's "dynamic" and AutoRound's "extra_config" give some layers other bits and groups. */
static bool layers_differ(const struct quant_config *config)
{
    return json_object_size(json_object_get(config->settings, "dynamic")) ||
           json_object_size(json_object_get(config->settings, "extra_config"));
}

static bool read_bits(const struct weight *weight, uint64_t out, struct bit_fields *fields, struct error *err)
{
    uint64_t bits = config_count(weight->config, "bits");
    if (!bits || layers_differ(weight->config))
        bits = tensor_row_length(part_of(weight, QZEROS)) * 32 / out;
    fields->bits = bits;
    return (bits >= 2 && bits <= 4) || bits == 8 ||
           fail(err, ERR_UNSUPPORTED, "GPTQ of %zu bits is not supported", bits);
}

static bool read_groups(const struct weight *weight, uint64_t in, struct grid_axis *axis, struct error *err)
{
    const json_t *settings = weight->config->settings;
    const struct tensor *scales = part_of(weight, SCALES);
    const bool size_known =
        json_is_number(json_object_get(settings, "group_size")) && !layers_differ(weight->config);
    *axis = blocks_of(in, config_count(weight->config, "group_size"));
    if (!size_known && scales->rank == 2 && scales->elems)
        axis->groups = scales->dims[0];
    if (axis->groups == 1)
        *axis = blocks_of(in, 0);
    const bool needs_index =
        axis->groups > 1 && (!size_known || json_is_true(json_object_get(settings, "desc_act")));
    return !(needs_index || weight->parts[G_IDX]) || use_index(weight, G_IDX, axis, err);
}

static bool decode(struct weight *weight, struct error *err)
{
    const struct tensor *qweight = part_of(weight, QWEIGHT);
    struct packing zeros = {.words = part_of(weight, QZEROS)};
    if (!require_floats(weight, SCALES, err) || !require_dtype(weight, QZEROS, DT_I32, err) ||
        !require_dtype(weight, QWEIGHT, DT_I32, err) || !read_format(weight, &zeros.fields, err))
        return false;
    if (qweight->rank != 2)
        return fail(err, ERR_UNSUPPORTED, "GPTQ of %d axes is not supported", qweight->rank);
    const uint64_t out = qweight->dims[1];
    if (!read_bits(weight, out, &zeros.fields, err))
        return false;
    const uint8_t bits = zeros.fields.bits;
    if (qweight->dims[0] * 32 % bits)
        return fail_shape(weight, QWEIGHT, "a multiple of 3 rows", err);
    const uint64_t in = qweight->dims[0] * 32 / bits;
    struct scaling stored = {.scales = part_of(weight, SCALES), .columns = blocks_of(out, 1)};
    if (!read_groups(weight, in, &stored.rows, err))
        return false;
    const struct shape grid = {2, {stored.rows.groups, out}};
    if (!require_shape(weight, SCALES, &grid, err) ||
        !require_shape(weight, QZEROS, &(struct shape){2, {grid.dims[0], div_up(out * bits, 32)}}, err) ||
        !mend_gptqmodel_zeros(weight, &zeros, err))
        return false;
    const struct packing codes = {qweight, .fields.bits = bits, .down_columns = true};
    stored.codes = tensor_unpacked(weight->arena, &codes, &(struct shape){2, {in, out}}, err);
    stored.zeros = tensor_unpacked(weight->arena, &zeros, &grid, err);
    return (weight->tensor = tensor_scaled_transposed(weight->arena, &stored, err));
}

static bool holds_words(const struct tensor *tensor)
{
    return dtypes[tensor->dtype].class == CLASS_SIGNED && tensor->rank >= 2;
}

const struct scheme gptq_scheme = {
    "gptq", {"gptq"}, "weight", {"qweight", "qzeros", "scales", "g_idx"}, holds_words, decode,
};
