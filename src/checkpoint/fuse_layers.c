#include "checkpoint/fuse_layers.h"

#include "tensor/concat.h"

enum { MAX_PARTS = 3 };

/* Attention has three parts; a gated feed-forward layer has two. */
static const struct spelling {
    const char *parts[MAX_PARTS];
    const char *fused;
    const char *without_query; /* for cross-attention, whose keys and values alone share a width */
} spellings[] = {
    {{"q_proj", "k_proj", "v_proj"}, "qkv_proj", "kv_proj"},
    {{"wq", "wk", "wv"}, "wqkv", "wkv"},
    {{"query", "key", "value"}, "query_key_value", "key_value"},
    {{"query_proj", "key_proj", "value_proj"}, "query_key_value_proj", "key_value_proj"},
    {{"to_q", "to_k", "to_v"}, "to_qkv", "to_kv"},
    {{"add_q_proj", "add_k_proj", "add_v_proj"}, "to_added_qkv", "to_added_kv"},
    {{"attn_q", "attn_k", "attn_v"}, "attn_qkv", "attn_kv"},
    {{"cross_attn_q", "cross_attn_k", "cross_attn_v"}, "cross_attn_qkv", "cross_attn_kv"},
    {{"q", "k", "v"}, "qkv", "kv"},
    {{"q_lin", "k_lin", "v_lin"}, "qkv_lin", "kv_lin"},
    {{"linear_q", "linear_k", "linear_v"}, "linear_qkv", "linear_kv"},
    {{"gate_proj", "up_proj"}, "gate_up_proj", NULL},
    {{"w1", "w3"}, "w13", NULL},
    {{"wi_0", "wi_1"}, "wi", NULL},
    {{"ffn_gate", "ffn_up"}, "ffn_gate_up", NULL},
    {{"ffn_gate_exps", "ffn_up_exps"}, "ffn_gate_up_exps", NULL},
    {{"ffn_gate_shexp", "ffn_up_shexp"}, "ffn_gate_up_shexp", NULL},
};

static const char WEIGHT[] = ".weight", BIAS[] = ".bias";

/* Builds the names of one module's members: its prefix, then a layer, then a suffix. */
struct module {
    struct catalog *fused;
    const struct catalog *from;
    size_t prefix_length;
    char name[MAX_NAME_BYTES + 64]; /* with room for the longest spelling */
};

static size_t name_member(struct module *module, const char *layer, const char *suffix)
{
    return stpcpy(stpcpy(module->name + module->prefix_length, layer), suffix) - module->name;
}

/* False unless every layer has such a tensor, of real numbers. */
static bool find_parts(struct module *module, const char *const *layers, size_t count, const char *suffix,
                       const struct entry **parts)
{
    for (size_t i = 0; i < count; i++) {
        parts[i] = catalog_find(module->from, module->name, name_member(module, layers[i], suffix), IN_VIEWS);
        if (!parts[i] || !dtype_is_real(parts[i]->tensor->dtype))
            return false;
    }
    return true;
}

/* Each is [out, in], or [experts, out, in] if `may_stack`, and they differ only in `out`. */
static bool weights_fit(const struct entry *const *weights, size_t count, bool may_stack)
{
    const struct tensor *first = weights[0]->tensor;
    const bool stacked = may_stack && first->rank == 3;
    for (size_t i = 0; i < count; i++) {
        const struct tensor *weight = weights[i]->tensor;
        if (weight->rank != (stacked ? 3 : 2) || tensor_row_length(weight) != tensor_row_length(first) ||
            (stacked && weight->dims[0] != first->dims[0]))
            return false;
    }
    return true;
}

static bool biases_fit(const struct entry *const *biases, const struct entry *const *weights, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct tensor *bias = biases[i]->tensor, *weight = weights[i]->tensor;
        if (bias->rank != weight->rank - 1 ||
            memcmp(bias->dims, weight->dims, bias->rank * sizeof *bias->dims) != 0)
            return false;
    }
    return true;
}

/* A join that would pass a limit is left out: it is no reason to refuse the checkpoint. */
static bool add_joined(struct module *module, struct entry joined, const struct entry *const *parts,
                       size_t count, size_t axis, struct error *err)
{
    struct arena *arena = module->fused->arena;
    const struct tensor *tensors[MAX_PARTS];
    struct origin *origin = origin_new(arena, NULL, count, err);
    if (!origin)
        return false;
    for (size_t i = 0; i < count; i++) {
        tensors[i] = parts[i]->tensor;
        origin->parts[i] = (struct origin_part){parts[i]->name, tensors[i]->dims[axis]};
    }
    joined.name = module->name;
    joined.origin = origin;
    joined.tensor = tensor_concat(arena, tensors, count, axis, err);
    joined.flags |= IN_STORED | IN_VIEWS;
    for (size_t i = 0; joined.tensor && i < count; i++)
        if (!(parts[i]->flags & IN_STORED) || tensors[i]->dtype != joined.tensor->dtype)
            joined.flags &= ~IN_STORED;
    return (joined.tensor && catalog_add(module->fused, joined, err)) || err->kind == ERR_UNSUPPORTED;
}

static bool join_layers(struct module *module, const char *fused, const char *const *layers,
                        const struct entry *const *weights, size_t count, struct error *err)
{
    const size_t axis = weights[0]->tensor->rank - 2;
    const struct entry *biases[MAX_PARTS];
    const struct entry weight = {.name_length = name_member(module, fused, WEIGHT)};
    if (!add_joined(module, weight, weights, count, axis, err))
        return false;
    if (!find_parts(module, layers, count, BIAS, biases) || !biases_fit(biases, weights, count))
        return true;
    const struct entry bias = {.name_length = name_member(module, fused, BIAS), .flags = NEVER_PACKED};
    return add_joined(module, bias, biases, count, axis, err);
}

/* Only its name tells [experts, out, in] from a convolution's [out, in, kernel]. */
static bool names_experts(const char *name)
{
    return strstr(name, "expert") || strstr(name, "_exps.") || strstr(name, "moe") ||
           strstr(name, "switch_mlp");
}

static bool fuse_module(struct module *module, const struct spelling *spelling, struct error *err)
{
    const bool attention = spelling->without_query;
    const size_t count = attention ? 3 : 2;
    const struct entry *weights[MAX_PARTS];
    if (!find_parts(module, spelling->parts, count, WEIGHT, weights))
        return true;
    if (weights_fit(weights, count, !attention && names_experts(weights[0]->name)))
        return join_layers(module, spelling->fused, spelling->parts, weights, count, err);
    if (attention && weights_fit(weights + 1, 2, false))
        return join_layers(module, spelling->without_query, spelling->parts + 1, weights + 1, 2, err);
    return true;
}

/* The spelling in which this is the first part's weight, or NULL. */
static const struct spelling *spelling_led_by(const struct entry *entry, size_t *prefix_length)
{
    const size_t suffix_length = sizeof WEIGHT - 1, end = entry->name_length - suffix_length;
    if (!(entry->flags & IN_VIEWS) || entry->name_length < suffix_length ||
        strcmp(entry->name + end, WEIGHT) != 0)
        return NULL;
    size_t start = end;
    while (start > 0 && entry->name[start - 1] != '.' && entry->name[start - 1] != '/')
        start--;
    *prefix_length = start;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *layer = spellings[i].parts[0];
        if (strlen(layer) == end - start && memcmp(layer, entry->name + start, end - start) == 0)
            return &spellings[i];
    }
    return NULL;
}

bool fuse_layers(struct catalog *fused, const struct catalog *from, struct error *err)
{
    struct module module = {.fused = fused, .from = from};
    for (size_t i = 0; i < from->entries.count; i++) {
        const struct entry *entry = &from->entries.items[i];
        const struct spelling *spelling = spelling_led_by(entry, &module.prefix_length);
        if (!spelling)
            continue;
        memcpy(module.name, entry->name, module.prefix_length);
        if (!fuse_module(&module, spelling, err))
            return false;
    }
    return catalog_sort_names(fused, err) && catalog_assign_paths(fused, err);
}
