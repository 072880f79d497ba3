#include "formats/pytorch/rebuild.h"

#include <limits.h>

#include "base/text.h"
#include "formats/pytorch/negated.h"
#include "formats/pytorch/quantized.h"
#include "tensor/strided.h"

#define NOT_SERVED DT_COUNT

/* What a tensor keeps, for the budget: its catalog entry and structs, and each axis in up to three of them.
 */
enum { TENSOR_BYTES = 200, AXIS_BYTES = 24 };

/* Older dtypes are known by their storage class, and newer ones by their own name. */
static const struct element_type {
    const char *name;
    enum dtype dtype;
    uint8_t bytes;
} element_types[] = {
    {"FloatStorage", DT_F32, 4},
    {"BFloat16Storage", DT_BF16, 2},
    {"HalfStorage", DT_F16, 2},
    {"DoubleStorage", DT_F64, 8},
    {"LongStorage", DT_I64, 8},
    {"IntStorage", DT_I32, 4},
    {"ShortStorage", DT_I16, 2},
    {"CharStorage", DT_I8, 1},
    {"ByteStorage", DT_U8, 1},
    {"UntypedStorage", DT_U8, 1},
    {"BoolStorage", DT_BOOL, 1},
    {"ComplexFloatStorage", DT_C64, 8},
    {"ComplexDoubleStorage", DT_C128, 16},
    {"QInt8Storage", DT_I8, 1},
    {"QUInt8Storage", DT_U8, 1},
    {"QInt32Storage", DT_I32, 4},
    {"QUInt4x2Storage", NOT_SERVED, 1},
    {"QUInt2x4Storage", NOT_SERVED, 1},
    {"uint16", DT_U16, 2},
    {"uint32", DT_U32, 4},
    {"uint64", DT_U64, 8},
    {"float8_e4m3fn", DT_F8_E4M3, 1},
    {"float8_e5m2", DT_F8_E5M2, 1},
    {"float8_e4m3fnuz", DT_F8_E4M3FNUZ, 1},
    {"float8_e5m2fnuz", DT_F8_E5M2FNUZ, 1},
    {"float8_e8m0fnu", DT_F8_E8M0, 1},
    {"float4_e2m1fn_x2", DT_F4_E2M1, 1},
};

enum recipe {
    NOT_A_TENSOR,
    RESOLVED,
    STRIDED,
    STRIDED_WITH_DTYPE,
    QUANTIZED,
    WRAPS,
    SUBCLASS,
    HAS_PARTS,
    UNSERVED
};

static const struct function {
    const char *name; /* after "torch." */
    enum recipe recipe;
    const char *reason;
} functions[] = {
    {"_utils._rebuild_tensor_v2", STRIDED, NULL},
    {"_utils._rebuild_tensor", STRIDED, NULL},
    {"_utils._rebuild_tensor_v3", STRIDED_WITH_DTYPE, NULL},
    {"_utils._rebuild_qtensor", QUANTIZED, NULL},
    {"_utils._rebuild_parameter", WRAPS, NULL},
    {"_utils._rebuild_parameter_with_state", WRAPS, NULL},
    {"_utils._rebuild_device_tensor_from_cpu_tensor", WRAPS, NULL},
    {"nn.parameter.Parameter", WRAPS, NULL},
    {"autograd.variable.Variable", WRAPS, NULL},
    {"_tensor._rebuild_from_type_v2", SUBCLASS, NULL},
    {"_tensor._rebuild_from_type", SUBCLASS, NULL},
    {"tensor._rebuild_from_type", SUBCLASS, NULL},
    {"_utils._rebuild_wrapper_subclass", HAS_PARTS,
     "only the code of its tensor subclass can compute it; its parts are in tensors/"},
    {"_utils._rebuild_sparse_tensor", UNSERVED, "it is sparse; save its to_dense()"},
    {"_utils._rebuild_sparse_csr_tensor", UNSERVED, "it is sparse; save its to_dense()"},
    {"_utils._rebuild_nested_tensor", UNSERVED, "it is a nested tensor, whose rows differ in shape"},
    {"_utils._rebuild_meta_tensor_no_storage", UNSERVED, "it is on the meta device, and so has no values"},
    {"nn.parameter.UninitializedParameter", UNSERVED, "its lazy module never ran, and so it has no values"},
    {"nn.parameter.UninitializedBuffer", UNSERVED, "its lazy module never ran, and so it has no values"},
    {"_utils._rebuild_device_tensor_from_numpy", UNSERVED, "it is saved as a NumPy array; save its cpu()"},
    {"_utils._rebuild_xla_tensor", UNSERVED, "it is saved as a NumPy array; save its cpu()"},
};

/* The places of the arguments of the strided recipes. */
enum { STORAGE, OFFSET, SIZE, STRIDE, QUANTIZER, AFTER_HOOKS = 6 };

/* The call that makes a tensor's elements, under any Parameter and subclass. */
struct call {
    const struct function *function;
    const struct value *arguments;
    struct value *attributes;
};

static const struct function *find_function(const struct value *callable)
{
    static const struct function none = {"", NOT_A_TENSOR, NULL};
    const char *name = global_name(callable);
    for (size_t i = 0; i < COUNT_OF(functions) && starts_with(name, "torch."); i++)
        if (strcmp(name + strlen("torch."), functions[i].name) == 0)
            return &functions[i];
    return &none;
}

static struct call call_of(const struct value *value)
{
    static const struct function resolved = {"", RESOLVED, NULL};
    if (value_is(value, VALUE_TENSOR))
        return (struct call){&resolved, value, NULL};
    if (!value_is(value, VALUE_OBJECT))
        return (struct call){.function = find_function(NULL)};
    return (struct call){find_function(value->object->callable), value->object->arguments, NULL};
}

static struct call innermost_call(const struct value *value)
{
    enum { MAX_WRAPPERS = 8 };
    struct call call = call_of(value);
    for (int i = 0; i < MAX_WRAPPERS; i++) {
        const struct value *arguments = call.arguments;
        if (call.function->recipe == SUBCLASS) {
            call = (struct call){find_function(list_item(arguments, 0)), list_item(arguments, 2),
                                 list_item(arguments, 3)};
        } else if (call.function->recipe == WRAPS) {
            /* Before torch 0.4, the data is in the state. */
            value = list_item(arguments, 0) ? list_item(arguments, 0) : list_item(object_state(value), 0);
            call = call_of(value);
        } else {
            return call;
        }
    }
    return call_of(NULL);
}

bool is_tensor(const struct value *value)
{
    return innermost_call(value).function->recipe != NOT_A_TENSOR;
}

struct value *wrapped_parts(const struct value *tensor)
{
    const struct call call = innermost_call(tensor);
    return call.function->recipe == HAS_PARTS ? call.attributes : NULL;
}

static const struct element_type *find_element_type(const struct value *global)
{
    const char *dot = strrchr(global_name(global), '.');
    for (size_t i = 0; dot && i < COUNT_OF(element_types); i++)
        if (strcmp(dot + 1, element_types[i].name) == 0)
            return &element_types[i];
    return NULL;
}

bool storage_dtype(const struct value *class, enum dtype *out)
{
    const struct element_type *type = find_element_type(class);
    return type && ends_with(type->name, "Storage") && (*out = type->dtype) != NOT_SERVED;
}

bool spend_on_tensor(struct contents *contents, size_t rank, struct error *err)
{
    return spend_bytes(contents->pickles.budget, TENSOR_BYTES + AXIS_BYTES * rank, err);
}

bool read_shape(const struct value *tuple, struct shape *shape, struct error *err)
{
    shape->rank = 0;
    for (uint64_t dim; value_to_count(list_item(tuple, shape->rank), &dim);)
        if (!shape_push(shape, dim, err))
            return false;
    return (value_is(tuple, VALUE_LIST) && tuple->count == shape->rank) ||
           fail(err, ERR_CORRUPT, "its shape or strides are not counts; the pickle is damaged");
}

/* ("storage", class, key, device, elements), then in the legacy format None or (key, first, elements). */
bool read_storage_id(const struct value *id, struct storage_id *out, struct error *err)
{
    *out = (struct storage_id){.key = list_item(id, 2), .type = find_element_type(list_item(id, 1))};
    const struct value *view = list_item(id, 5);
    bool sound = value_equals(list_item(id, 0), "storage") && value_is(out->key, VALUE_STRING) &&
                 out->key->count <= NAME_MAX && value_to_count(list_item(id, 4), &out->elems) &&
                 out->elems <= MAX_ELEMS;
    out->view_elems = out->elems;
    if (value_is(view, VALUE_LIST))
        sound = sound && value_to_count(list_item(view, 1), &out->view_first) &&
                value_to_count(list_item(view, 2), &out->view_elems) &&
                range_within(out->view_first, out->view_elems, out->elems);
    if (!sound)
        return fail(err, ERR_CORRUPT, "a reference to a storage is damaged");
    return out->type || fail(err, ERR_UNSUPPORTED, "the storage class " QUOTED " is unknown",
                             global_name(list_item(id, 1)));
}

uint64_t storage_bytes(const struct storage_id *storage)
{
    return storage->elems * storage->type->bytes;
}

static const struct tensor *open_storage(struct contents *contents, const struct storage_id *id,
                                         enum dtype dtype, struct error *err)
{
    const struct tensor *flat = contents->open_storage(contents, id->key, dtype, err);
    if (!flat)
        return NULL;
    if (flat->elems < flat_shape(dtype, storage_bytes(id)).dims[0]) {
        set_error(err, ERR_CORRUPT, "its storage has %zu bytes where the pickle says %zu",
                  dtype_bytes(dtype, flat->elems), storage_bytes(id));
        return NULL;
    }
    return id->view_elems == id->elems
               ? flat
               : tensor_strided(contents->scan->sources->arena, flat, id->view_first,
                                &(struct shape){1, {id->view_elems}}, &(uint64_t){1}, err);
}

/* torch counts pairs of 4-bit floats. Here each is an element, so the last axis is twice as long. */
static const struct tensor *strided_pairs(struct arena *arena, const struct tensor *flat, uint64_t offset,
                                          struct shape shape, struct shape strides, struct error *err)
{
    for (size_t i = 0; i < strides.rank; i++)
        strides.dims[i] *= 2;
    if (!shape_push(&shape, 2, err) || !shape_push(&strides, 1, err))
        return NULL;
    const struct tensor *pairs = tensor_strided(arena, flat, 2 * offset, &shape, strides.dims, err);
    if (!pairs || shape.rank == 1)
        return pairs;
    shape.dims[--shape.rank - 1] *= 2;
    return tensor_reshape(arena, pairs, &shape, err);
}

static bool cannot_serve(struct rebuilt *out, const char *what, const char *name)
{
    out->tensor = NULL;
    snprintf(out->reason, sizeof out->reason, "%s '%.64s' is not supported", what, name);
    return true;
}

static bool rebuild_strided(struct contents *contents, const struct call *call, struct rebuilt *out,
                            struct error *err)
{
    const struct value *arguments = call->arguments, *storage = list_item(arguments, STORAGE);
    struct storage_id id;
    struct shape shape, strides;
    uint64_t offset;
    if (!read_storage_id(value_is(storage, VALUE_PERSISTENT) ? storage->id : NULL, &id, err) ||
        !read_shape(list_item(arguments, SIZE), &shape, err) ||
        !read_shape(list_item(arguments, STRIDE), &strides, err))
        return false;
    if (!value_to_count(list_item(arguments, OFFSET), &offset) || strides.rank != shape.rank)
        return fail(err, ERR_CORRUPT, "its offset or strides are damaged");
    const struct value *type_name = call->function->recipe == STRIDED_WITH_DTYPE
                                        ? list_item(arguments, AFTER_HOOKS)
                                        : list_item(storage->id, 1);
    const struct element_type *type = find_element_type(type_name);
    if (!type || type->dtype == NOT_SERVED)
        return cannot_serve(out, "the element type", global_name(type_name));
    struct arena *arena = contents->scan->sources->arena;
    const struct tensor *flat = open_storage(contents, &id, type->dtype, err);
    if (!flat || !spend_on_tensor(contents, shape.rank, err))
        return false;
    out->tensor = type->dtype == DT_F4_E2M1 ? strided_pairs(arena, flat, offset, shape, strides, err)
                                            : tensor_strided(arena, flat, offset, &shape, strides.dims, err);
    return out->tensor;
}

static bool has_flag(const struct value *flags, const char *name)
{
    enum { MAX_FLAGS = 64 };
    const struct value *flag = flags && flags->count <= 2 * MAX_FLAGS ? dict_item(flags, name) : NULL;
    return value_is(flag, VALUE_BOOL) && flag->integer;
}

/* conj() and some views of it only set a flag, and leave the storage as it was. */
static bool apply_flags(struct arena *arena, const struct value *flags, struct rebuilt *out,
                        struct error *err)
{
    const bool negate = has_flag(flags, "neg"), conjugate = has_flag(flags, "conj");
    if (!negate && !conjugate)
        return true;
    if (!can_negate(out->tensor->dtype))
        return cannot_serve(out, "a negated view of", dtypes[out->tensor->dtype].name);
    return (out->tensor = tensor_negated(arena, out->tensor, negate, negate != conjugate, err));
}

/* Leaves NULL for anything but a plain tensor that can be served. */
static bool rebuild_parameters(struct contents *contents, const struct value *value,
                               const struct tensor **out, struct error *err)
{
    const struct call call = innermost_call(value);
    struct rebuilt rebuilt = {0};
    const bool ok = call.function->recipe != STRIDED || rebuild_strided(contents, &call, &rebuilt, err);
    *out = rebuilt.tensor;
    return ok;
}

/* (scheme, scale, zero point) or (scheme, scales, zero points, axis). */
static bool dequantize(struct contents *contents, const struct value *quantizer, struct rebuilt *out,
                       struct error *err)
{
    struct arena *arena = contents->scan->sources->arena;
    const char *scheme = global_name(list_item(quantizer, 0));
    const struct value *scale = list_item(quantizer, 1), *zero = list_item(quantizer, 2);
    if (strcmp(scheme, "torch.per_tensor_affine") == 0 && value_is(scale, VALUE_REAL) &&
        value_is(zero, VALUE_INTEGER)) {
        out->scheme = "per_tensor_affine";
        return (out->dequantized =
                    dequantized_per_tensor(arena, out->tensor, scale->real, zero->integer, err));
    }
    const struct tensor *scales, *zeros;
    uint64_t axis;
    if (!rebuild_parameters(contents, scale, &scales, err) ||
        !rebuild_parameters(contents, zero, &zeros, err))
        return false;
    if (!starts_with(scheme, "torch.per_channel_affine") || !scales || !zeros ||
        !value_to_count(list_item(quantizer, 3), &axis))
        return cannot_serve(out, "this form of the quantization scheme", scheme);
    out->scheme = "per_channel_affine";
    return (out->dequantized = dequantized_per_channel(arena, out->tensor, scales, zeros, axis, err));
}

bool rebuild_tensor(struct contents *contents, const struct value *value, struct rebuilt *out,
                    struct error *err)
{
    const struct call call = innermost_call(value);
    const enum recipe recipe = call.function->recipe;
    *out = (struct rebuilt){0};
    if (recipe == RESOLVED && call.arguments)
        return (out->tensor = call.arguments->tensor);
    if (call.function->reason) {
        snprintf(out->reason, sizeof out->reason, "%s", call.function->reason);
        return true;
    }
    if (!rebuild_strided(contents, &call, out, err))
        return false;
    if (!out->tensor)
        return true;
    if (recipe == QUANTIZED)
        return dequantize(contents, list_item(call.arguments, QUANTIZER), out, err);
    return apply_flags(contents->scan->sources->arena,
                       list_item(call.arguments, AFTER_HOOKS + (recipe == STRIDED_WITH_DTYPE)), out, err);
}
