/* bitsandbytes.
 *
 * NF4 and FP4 flatten the weight, two codes to a byte and the high nibble first; the shape is in a JSON text.
 *     w[i] = quant_map[code[i]] * absmax[i / blocksize]
 * Double quantisation stores absmax as bytes:
 *     absmax[b] = nested_quant_map[byte[b]] * nested_absmax[b / nested_blocksize] + nested_offset
 *
 * LLM.int8() scales each row:  w = code * SCB / 127 */
#include "base/json.h"
#include "schemes/weight.h"

enum { CODES, ABSMAX, QUANT_MAP, NF4_STATE, FP4_STATE, NESTED_ABSMAX, NESTED_MAP };
enum { SCB = 1, WEIGHT_FORMAT };

/* A real one has under 200. */
enum { MAX_STATE_BYTES = 4096, NESTED_CODES = 256 };

struct nested {
    struct tensor tensor;
    const struct tensor *bytes, *map, *scales;
    uint64_t block;
    float offset;
};

static bool compute_nested(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                           struct error *err)
{
    const struct nested *nested = (const struct nested *)tensor;
    float map[NESTED_CODES], scale;
    uint8_t bytes[PIECE_ELEMS];
    if (!tensor_elements(nested->map, DT_F32, 0, NESTED_CODES, (uint8_t *)map, err))
        return false;
    for (size_t taken; count; first += taken, count -= taken) {
        taken = min_u64(min_u64(count, PIECE_ELEMS), nested->block - first % nested->block);
        if (!tensor_elements(nested->bytes, DT_U8, first, taken, bytes, err) ||
            !tensor_elements(nested->scales, DT_F32, first / nested->block, 1, (uint8_t *)&scale, err))
            return false;
        for (size_t i = 0; i < taken; i++, out += sizeof(float))
            put_f32(out, map[bytes[i]] * scale + nested->offset);
    }
    return true;
}

static bool check_nested(const struct tensor *tensor, struct error *err)
{
    const struct nested *nested = (const struct nested *)tensor;
    return tensor_check(nested->bytes, err) && tensor_check(nested->map, err) &&
           tensor_check(nested->scales, err);
}

struct state {
    const char *name; /* of the tensor that holds it */
    json_t *json;
};

static bool read_size(const struct state *state, const char *key, const json_t *value, uint64_t *out,
                      struct error *err)
{
    *out = json_integer_value(value);
    return json_integer_value(value) > 0 ||
           fail(err, ERR_CORRUPT, "tensor " QUOTED " has no valid %s", state->name, key);
}

static bool read_block(const struct state *state, const char *key, uint64_t *out, struct error *err)
{
    return read_size(state, key, json_object_get(state->json, key), out, err);
}

static bool read_shape(const struct state *state, struct shape *shape, uint64_t *elems, struct error *err)
{
    const json_t *dims = json_object_get(state->json, "shape");
    for (size_t axis = 0; axis < max_u64(json_array_size(dims), 1); axis++) {
        uint64_t dim;
        if (!read_size(state, "shape", json_array_get(dims, axis), &dim, err) || !shape_push(shape, dim, err))
            return false;
    }
    return shape_elems(shape, elems, err);
}

static const struct tensor *read_nested(const struct weight *weight, const struct state *state,
                                        struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_nested, .check = check_nested};
    const struct tensor *bytes = part_of(weight, ABSMAX);
    const json_t *offset = json_object_get(state->json, "nested_offset");
    uint64_t block;
    if (!require_dtype(weight, ABSMAX, DT_U8, err) || !require_floats(weight, NESTED_ABSMAX, err) ||
        !require_floats(weight, NESTED_MAP, err) || !read_block(state, "nested_blocksize", &block, err) ||
        !require_elems(weight, NESTED_ABSMAX, div_up(bytes->elems, block), err) ||
        !require_elems(weight, NESTED_MAP, NESTED_CODES, err) ||
        !(json_is_number(offset) ||
          fail(err, ERR_CORRUPT, "tensor " QUOTED " has no valid nested_offset", state->name)))
        return NULL;
    struct nested *nested =
        tensor_new(weight->arena, sizeof *nested, &kind, DT_F32, &(struct shape){1, {bytes->elems}}, err);
    if (!nested)
        return NULL;
    *nested = (struct nested){nested->tensor,
                              bytes,
                              part_of(weight, NESTED_MAP),
                              part_of(weight, NESTED_ABSMAX),
                              block,
                              (float)json_number_value(offset)};
    return &nested->tensor;
}

static bool decode_with_state(struct weight *weight, const struct state *state, struct error *err)
{
    const struct tensor *codes = part_of(weight, CODES);
    struct shape shape = {0};
    uint64_t elems, block;
    if (!read_shape(state, &shape, &elems, err) || !read_block(state, "blocksize", &block, err) ||
        !require_part(weight, ABSMAX, err) || !require_floats(weight, QUANT_MAP, err) ||
        !require_elems(weight, CODES, div_up(elems, 2 * (size_t)dtypes[codes->dtype].block_bytes), err) ||
        !require_elems(weight, ABSMAX, div_up(elems, block), err) ||
        !require_elems(weight, QUANT_MAP, 16, err))
        return false;
    struct scaling scaling = {.rows = blocks_of(1, 0), .columns = blocks_of(elems, block)};
    if (json_object_get(state->json, "nested_blocksize"))
        scaling.scales = read_nested(weight, state, err);
    else if (require_floats(weight, ABSMAX, err))
        scaling.scales = part_of(weight, ABSMAX);
    const struct packing packing = {codes, part_of(weight, QUANT_MAP),
                                    .fields = {.bits = 4, .order = FIELDS_SWAPPED}};
    scaling.codes = tensor_unpacked(weight->arena, &packing, &(struct shape){1, {elems}}, err);
    return (weight->tensor = tensor_scaled(weight->arena, &scaling, &shape, err));
}

/* Codes that are kept in a float dtype, for FSDP, look like a weight to anyone without the config. */
static bool is_4bit(const struct weight *weight)
{
    const char *storage = config_text(weight->config, "bnb_4bit_quant_storage", "uint8");
    for (size_t part = ABSMAX; part <= NESTED_MAP; part++)
        if (weight->parts[part])
            return true;
    return part_of(weight, CODES)->rank == 2 && strcmp(storage, "uint8") != 0 &&
           tensor_row_length(part_of(weight, CODES)) == 1;
}

static bool decode_4bit(struct weight *weight, struct error *err)
{
    const size_t part = weight->parts[FP4_STATE] ? FP4_STATE : NF4_STATE;
    if (!is_4bit(weight))
        return fail_not_this_scheme(err);
    if (part == FP4_STATE)
        weight->scheme_name = "bnb-fp4";
    if (!require_dtype(weight, part, DT_U8, err))
        return false;
    char text[MAX_STATE_BYTES];
    const size_t length = part_of(weight, part)->elems;
    struct state state = {.name = weight->parts[part]->name};
    if (length > sizeof text)
        return fail(err, ERR_UNSUPPORTED, "its quant_state is longer than the limit of %d bytes",
                    MAX_STATE_BYTES);
    if (!tensor_read(part_of(weight, part), DT_U8, 0, length, (uint8_t *)text, err) ||
        !(state.json = parse_json(text, length, 0, err)))
        return fail_within(err, "tensor " QUOTED, state.name);
    const bool ok = decode_with_state(weight, &state, err);
    json_decref(state.json);
    return ok;
}

/* Old releases could save the tiled order of one GPU generation. */
static bool require_row_major(const struct weight *weight, struct error *err)
{
    uint8_t format = 0;
    if (weight->parts[WEIGHT_FORMAT] &&
        !(require_dtype(weight, WEIGHT_FORMAT, DT_U8, err) && require_elems(weight, WEIGHT_FORMAT, 1, err) &&
          tensor_read(part_of(weight, WEIGHT_FORMAT), DT_U8, 0, 1, &format, err)))
        return false;
    return format == 0 || fail(err, ERR_UNSUPPORTED, "its weight_format %d is not supported", format);
}

static bool decode_int8(struct weight *weight, struct error *err)
{
    const struct tensor *codes = part_of(weight, CODES);
    const struct shape shape = tensor_shape(codes);
    const uint64_t columns = tensor_row_length(codes), rows = codes->elems / columns;
    const struct scaling scaling = {codes, part_of(weight, SCB), .rows = blocks_of(rows, 1),
                                    .columns = blocks_of(columns, 0), .factor = 1.0F / 127};
    return (weight->parts[SCB] || weight->parts[WEIGHT_FORMAT] || fail_not_this_scheme(err)) &&
           require_floats(weight, SCB, err) && require_elems(weight, SCB, rows, err) &&
           require_row_major(weight, err) &&
           (weight->tensor = tensor_scaled(weight->arena, &scaling, &shape, err));
}

static bool is_flat(const struct tensor *tensor)
{
    return (tensor->dtype == DT_U8 || tensor->dtype == DT_I8 || is_wide_float(tensor)) && tensor->rank &&
           (tensor->dtype == DT_U8 || tensor->dims[0] == tensor->elems || tensor->dims[0] == 1);
}

const struct scheme bnb_4bit_scheme = {
    "bnb-nf4",
    {"bitsandbytes"},
    "",
    {"", ".absmax", ".quant_map", ".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4",
     ".nested_absmax", ".nested_quant_map"},
    is_flat,
    decode_4bit,
};

const struct scheme bnb_int8_scheme = {
    "bnb-int8", {"bitsandbytes"}, "weight", {"weight", "SCB", "weight_format"}, is_i8_matrix, decode_int8,
};
