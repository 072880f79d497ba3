/* The file that llama2.c's `run` maps: seven int32, then f32 weights, all layers of one kind at a time. */
#include "base/json.h"
#include "tensor/strided.h"
#include "views/recipes/preset.h"

enum size { VECTOR, WIDTH, KV_WIDTH, FFN_WIDTH, LAYERS, HEADS, KV_HEADS, VOCABULARY, CONTEXT, SIZE_COUNT };

struct llama {
    bool from_hub; /* Hugging Face's names and order of rotary pairs, rather than llama2.c's and Meta's */
    uint64_t sizes[SIZE_COUNT];
    const struct entry *embeddings, *classifier; /* the second is NULL if they are tied */
};

static const struct layer_weight {
    const char *own_name, *hub_name;
    enum size rows, columns;
    bool rotary;
} layer_weights[] = {
    {"attention_norm.weight", "input_layernorm.weight", WIDTH, VECTOR, false},
    {"attention.wq.weight", "self_attn.q_proj.weight", WIDTH, WIDTH, true},
    {"attention.wk.weight", "self_attn.k_proj.weight", KV_WIDTH, WIDTH, true},
    {"attention.wv.weight", "self_attn.v_proj.weight", KV_WIDTH, WIDTH, false},
    {"attention.wo.weight", "self_attn.o_proj.weight", WIDTH, WIDTH, false},
    {"ffn_norm.weight", "post_attention_layernorm.weight", WIDTH, VECTOR, false},
    {"feed_forward.w1.weight", "mlp.gate_proj.weight", FFN_WIDTH, WIDTH, false},
    {"feed_forward.w2.weight", "mlp.down_proj.weight", WIDTH, FFN_WIDTH, false},
    {"feed_forward.w3.weight", "mlp.up_proj.weight", FFN_WIDTH, WIDTH, false},
};

static const char hub_embeddings[] = "embed_tokens.weight", own_embeddings[] = "tok_embeddings.weight";

/* transformers 5 moved the rotary settings into rope_parameters. */
static bool require_plain_rope(const struct preset *p, const json_t *settings)
{
    return preset_require(p, settings, "rope_theta", "10000", "[10000]") &&
           preset_require(p, settings, "rope_type", "\"default\"", "[\"default\"]") &&
           preset_require(p, settings, "type", "\"default\"", "[\"default\"]") &&
           preset_require(p, settings, "partial_rotary_factor", "1", "[1]") &&
           preset_require(p, settings, "use_scaled_rope", "false", "[false]");
}

static bool read_hub_config(struct preset *p, uint64_t *sizes)
{
    uint64_t window;
    if (!preset_read_config(p, "config.json") ||
        !preset_require(p, p->config, "model_type", "null", "[\"llama\", \"mistral\"]") ||
        !preset_require(p, p->config, "hidden_act", "\"silu\"", "[\"silu\", \"swish\"]") ||
        !preset_require(p, p->config, "rms_norm_eps", "1e-6", "[1e-5]") ||
        !require_plain_rope(p, p->config) ||
        !require_plain_rope(p, json_object_get(p->config, "rope_parameters")) ||
        !require_plain_rope(p, json_object_get(p->config, "rope_scaling")) ||
        !preset_size(p, "hidden_size", 0, &sizes[WIDTH]) ||
        !preset_size(p, "num_hidden_layers", 0, &sizes[LAYERS]) ||
        !preset_size(p, "num_attention_heads", 0, &sizes[HEADS]) ||
        !preset_size(p, "num_key_value_heads", sizes[HEADS], &sizes[KV_HEADS]) ||
        !preset_size(p, "max_position_embeddings", 2048, &sizes[CONTEXT]) ||
        !preset_size(p, "sliding_window", sizes[CONTEXT], &window))
        return false;
    /* `run` has no sliding window, and within the first one needs none. */
    sizes[CONTEXT] = min_u64(sizes[CONTEXT], window);
    return true;
}

/* llama2.c keeps the sizes in its checkpoint, and Meta beside it. */
static bool read_own_config(struct preset *p, uint64_t *sizes)
{
    const char *metadata = p->recipes->checkpoint->metadata;
    if (!(p->document = parse_json(metadata, strlen(metadata), 0, p->err)))
        return false;
    p->config = json_object_get(p->document, "model_args");
    return (p->config || preset_read_config(p, "params.json")) &&
           preset_require(p, p->config, "norm_eps", "1e-5", "[1e-5]") && require_plain_rope(p, p->config) &&
           preset_size(p, "dim", 0, &sizes[WIDTH]) && preset_size(p, "n_layers", 0, &sizes[LAYERS]) &&
           preset_size(p, "n_heads", 0, &sizes[HEADS]) &&
           preset_size(p, "n_kv_heads", sizes[HEADS], &sizes[KV_HEADS]) &&
           preset_size(p, "max_seq_len", 2048, &sizes[CONTEXT]);
}

/* Zero if there is no such matrix, which laying it out then reports. */
static uint64_t rows_of(const struct entry *entry)
{
    return entry && entry->tensor->rank ? entry->tensor->dims[0] : 0;
}

static bool check_sizes(const struct preset *p, uint64_t *sizes)
{
    uint64_t head_size = sizes[WIDTH] / sizes[HEADS], cache_size;
    if (!preset_size(p, "head_dim", max_u64(head_size, 1), &head_size))
        return false;
    if (head_size * sizes[HEADS] != sizes[WIDTH] || head_size % 2 || sizes[HEADS] % sizes[KV_HEADS])
        return fail(
            p->err, ERR_UNSUPPORTED,
            "the model has %zu heads of size %zu, %zu KV heads and width %zu; the program needs an even head "
            "size of width / heads, and heads a multiple of KV heads",
            sizes[HEADS], head_size, sizes[KV_HEADS], sizes[WIDTH]);
    sizes[KV_WIDTH] = head_size * sizes[KV_HEADS];
    return (mul_fits(sizes[LAYERS] * sizes[CONTEXT], sizes[KV_WIDTH], &cache_size) &&
            cache_size <= INT32_MAX &&
            max_u64(sizes[VOCABULARY], sizes[FFN_WIDTH]) <= INT32_MAX / sizes[WIDTH]) ||
           fail(p->err, ERR_UNSUPPORTED,
                "the KV cache or a matrix has 2^31 elements or more, which the program's int cannot count");
}

static bool find_ends(struct preset *p, struct llama *llama)
{
    const uint64_t rows = llama->sizes[VOCABULARY], columns = llama->sizes[WIDTH];
    if (!(llama->embeddings =
              preset_weight(p, p->prefix, llama->from_hub ? hub_embeddings : own_embeddings, rows, columns)))
        return false;
    const char *prefix = llama->from_hub ? preset_head_prefix(p, "model.") : p->prefix;
    const char *name = llama->from_hub ? "lm_head.weight" : "output.weight";
    if (!prefix)
        return false;
    /* As in transformers, a head that is stored counts for more than the config's word. */
    if (json_is_true(json_object_get(p->config, "tie_word_embeddings")) && !preset_find(p, prefix, name))
        return true;
    if (!(llama->classifier = preset_weight(p, prefix, name, rows, columns)))
        return false;
    if (share_storage(llama->embeddings, llama->classifier))
        llama->classifier = NULL;
    return true;
}

static bool describe(struct preset *p, struct llama *llama)
{
    bool own = false;
    if (!preset_find_prefix(p, hub_embeddings, &llama->from_hub) ||
        (!llama->from_hub && !preset_find_prefix(p, own_embeddings, &own)))
        return false;
    if (!llama->from_hub && !own)
        return fail(p->err, ERR_UNSUPPORTED, "this is no Llama: it has neither %s nor %s", hub_embeddings,
                    own_embeddings);
    llama->sizes[VOCABULARY] = rows_of(preset_find(p, p->prefix, own ? own_embeddings : hub_embeddings));
    llama->sizes[FFN_WIDTH] = rows_of(
        preset_find(p, p->prefix, own ? "layers.0.feed_forward.w1.weight" : "layers.0.mlp.gate_proj.weight"));
    return (own ? read_own_config : read_hub_config)(p, llama->sizes) && check_sizes(p, llama->sizes) &&
           find_ends(p, llama);
}

/* Hugging Face rotates row i of a head with row i + size / 2, and llama2.c rotates neighbours. */
static bool add_interleaved(const struct preset *p, const struct entry *weight, uint64_t head_size)
{
    struct arena *arena = p->recipes->documents->arena;
    const struct shape flat = tensor_shape(weight->tensor);
    const struct shape halves = {4, {flat.dims[0] / head_size, 2, head_size / 2, flat.dims[1]}};
    const struct tensor *tensor = tensor_reshape(arena, weight->tensor, &halves, p->err);
    return tensor && (tensor = tensor_permute(arena, tensor, (size_t[]){0, 2, 1, 3}, p->err)) &&
           (tensor = tensor_reshape(arena, tensor, &flat, p->err)) &&
           layout_add_tensor(p->layout, weight->name, tensor, p->dtype, p->err);
}

static bool add_layers(struct preset *p, const struct llama *llama)
{
    const uint64_t *sizes = llama->sizes;
    for (const struct layer_weight *kind = layer_weights; kind < layer_weights + COUNT_OF(layer_weights);
         kind++) {
        for (size_t layer = 0; layer < sizes[LAYERS]; layer++) {
            const struct entry *weight =
                preset_layer_weight(p, "layers", layer, llama->from_hub ? kind->hub_name : kind->own_name,
                                    sizes[kind->rows], sizes[kind->columns]);
            if (!(weight && kind->rotary && llama->from_hub
                      ? add_interleaved(p, weight, sizes[WIDTH] / sizes[HEADS])
                      : preset_add(p, weight)))
                return false;
        }
    }
    return preset_refuse_unused(p, "layers",
                                (const char *[]){".inv_freq", ".attention.mask", ".rope.freqs", NULL});
}

static bool add_header(const struct preset *p, const struct llama *llama)
{
    static const enum size fields[] = {WIDTH, FFN_WIDTH, LAYERS, HEADS, KV_HEADS, VOCABULARY, CONTEXT};
    int32_t header[COUNT_OF(fields)];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        header[i] =
            (int32_t)llama->sizes[fields[i]] * (fields[i] == VOCABULARY && llama->classifier ? -1 : 1);
    return layout_add_literal(p->layout, SEGMENT_VALUES, DT_I32, header, COUNT_OF(header), p->err);
}

bool add_llama2c(struct preset *p)
{
    struct llama llama = {0};
    const uint64_t *sizes = llama.sizes;
    p->dtype = DT_F32;
    return describe(p, &llama) && (p->layout = layout_new(p->recipes, "llama2c.bin", p->err)) &&
           add_header(p, &llama) && preset_add(p, llama.embeddings) && add_layers(p, &llama) &&
           preset_add(p, preset_weight(p, p->prefix, "norm.weight", sizes[WIDTH], 0)) &&
           preset_add_zeros(p, sizes[CONTEXT] *
                                   (sizes[WIDTH] / sizes[HEADS])) && /* rotary tables that `run` skips */
           (!llama.classifier || preset_add(p, llama.classifier)) &&
           layout_finish(p->layout, p->err);
}
