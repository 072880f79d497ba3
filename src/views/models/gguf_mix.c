/* The rules are those of llama.cpp b8646, and tests/peers/test_gguf.py compares the results. */
#include "views/models/gguf_mix.h"

#include "base/text.h"

const struct mix mixes[] = {
    {"f32", 0, DT_F32, EVEN},        {"f16", 1, DT_F16, EVEN},      {"bf16", 32, DT_BF16, EVEN},
    {"q8_0", 7, DT_Q8_0, EVEN},      {"q4_0", 2, DT_Q4_0, EVEN},    {"q4_1", 3, DT_Q4_1, EVEN},
    {"q5_0", 8, DT_Q5_0, EVEN},      {"q5_1", 9, DT_Q5_1, EVEN},    {"q4_k_s", 14, DT_Q4_K, SMALL},
    {"q4_k_m", 15, DT_Q4_K, MEDIUM}, {"q5_k_s", 16, DT_Q5_K, EVEN}, {"q5_k_m", 17, DT_Q5_K, MEDIUM},
    {"q6_k", 18, DT_Q6_K, EVEN},
};
const size_t mix_count = COUNT_OF(mixes);

/* Mixtral's count, which has rules of its own. */
enum { EIGHT_EXPERTS = 8 };

/* Parts of the names of matrices that are small or sensitive, and stay as they are stored. */
/* clang-format off */
static const char *const kept_parts[] = {
    "_norm.weight", "ffn_gate_inp.weight", "attn_rel_b.weight",
    "altup", "laurel", "per_layer_model_proj", /* Gemma 3n */
    "ssm_conv1d", "shortconv.conv.weight", /* Mamba, LFM2 */
    ".position_embd", ".rel_pos", ".patch_embd", ".patch_merger", "sam.pos_embd", "sam.neck.", "sam.net_",
};
static const char *const kept_time_mixes[] = { /* RWKV's time_mix_NAME.weight */
    "first", "w0", "w1", "w2", "v0", "v1", "v2", "a0", "a1", "a2", "g1", "g2", "decay_w1", "decay_w2",
    "lerp_fused",
};
/* clang-format on */

static const struct {
    const char *part;
    enum role role;
} named_roles[] = {
    {"attn_qkv.weight", ROLE_VALUE},
    {"attn_kv_b.weight", ROLE_VALUE},
    {"attn_v.weight", ROLE_VALUE},
    {"attn_k.weight", ROLE_KEY},
    {"attn_output.weight", ROLE_ATTENTION_OUT},
    {"ffn_down", ROLE_FFN_DOWN},
};

/* llama.cpp tells a model's size by its architecture and depth. */
static const struct {
    const char *architecture;
    uint64_t layers;
    bool needs_grouped_heads; /* else it is the first Llama's 65B */
} models_of_70b[] = {
    {"llama", 80, true},    {"llama-embed", 80, true}, {"deci", 80, false},  {"qwen2", 80, false},
    {"qwen2vl", 80, false}, {"olmo", 80, false},       {"jais2", 68, false},
};

size_t ggml_rank(const struct tensor *tensor)
{
    size_t rank = tensor->rank;
    while (rank > 1 && tensor->dims[tensor->rank - rank] == 1)
        rank--;
    return rank;
}

static bool is_kept_time_mix(const char *name)
{
    static const char stem[] = "time_mix_";
    const char *rest = strstr(name, stem);
    for (size_t i = 0; rest && i < COUNT_OF(kept_time_mixes); i++)
        if (starts_with(rest + strlen(stem), kept_time_mixes[i]) &&
            starts_with(rest + strlen(stem) + strlen(kept_time_mixes[i]), ".weight"))
            return true;
    return false;
}

static bool is_kept(const char *name, const struct tensor *tensor)
{
    if (ggml_rank(tensor) < 2 || !dtype_is_real(tensor->dtype) || !ends_with(name, "weight"))
        return true;
    for (size_t i = 0; i < COUNT_OF(kept_parts); i++)
        if (strstr(name, kept_parts[i]))
            return true;
    return is_kept_time_mix(name) || strcmp(name, "position_embd.weight") == 0 ||
           strcmp(name, "token_types.weight") == 0;
}

static enum role role_by_name(const char *name, bool tied)
{
    const bool embeds = !strcmp(name, "token_embd.weight") || !strcmp(name, "per_layer_token_embd.weight");
    if (strcmp(name, "output.weight") == 0 || (tied && embeds))
        return ROLE_OUTPUT;
    for (size_t i = 0; i < COUNT_OF(named_roles); i++)
        if (strstr(name, named_roles[i].part))
            return named_roles[i].role;
    return ROLE_PLAIN;
}

static int32_t layer_of(const char *name)
{
    static const char stem[] = "blk.";
    char *end;
    if (!starts_with(name, stem))
        return -1;
    const unsigned long layer = strtoul(name + strlen(stem), &end, 10);
    return end > name + strlen(stem) && layer <= INT32_MAX ? (int32_t)layer : -1;
}

static int compare_weights(const void *a, const void *b)
{
    const struct weight *left = a, *right = b;
    if (left->layer != right->layer)
        return left->layer < right->layer ? -1 : 1;
    const int order = strcmp(left->entry->name, right->entry->name);
    return order ? order : (left->entry > right->entry) - (left->entry < right->entry);
}

static uint64_t hyperparameter(const struct gguf_header *header, const char *name, uint64_t fallback)
{
    const struct gguf_text architecture = gguf_string(header, "general.architecture");
    char key[256];
    snprintf(key, sizeof key, "%.*s.%s", (int)min_u64(architecture.length, 128), architecture.bytes, name);
    return min_u64(gguf_count(header, key, fallback), UINT32_MAX);
}

static void survey_keys(struct mix_model *model, const struct gguf_header *header)
{
    const struct gguf_text architecture = gguf_string(header, "general.architecture");
    const uint64_t heads = hyperparameter(header, "attention.head_count", 0);
    const bool grouped = hyperparameter(header, "attention.head_count_kv", heads) != heads;
    /* llama.cpp reads no sizes from a multimodal projector, and so takes it to have no layers. */
    const bool is_projector = gguf_text_is(architecture, "clip");
    model->layers = is_projector ? 0 : hyperparameter(header, "block_count", 0);
    model->lacks_layers = !is_projector && model->layers == 0;
    model->experts = hyperparameter(header, "expert_count", 0);
    model->is_falcon = gguf_text_is(architecture, "falcon");
    for (size_t i = 0; i < COUNT_OF(models_of_70b); i++)
        model->is_70b |= gguf_text_is(architecture, models_of_70b[i].architecture) &&
                         model->layers == models_of_70b[i].layers &&
                         (grouped || !models_of_70b[i].needs_grouped_heads);
}

/* A layer of experts has several down projections, so their names place them, not their order. */
static void place_down(struct mix_model *model, struct weight *weight, uint32_t *seen)
{
    weight->place = model->experts > 1 ? (uint32_t)weight->layer : (*seen)++;
    model->has_stray_down |= model->lacks_layers || (model->experts > 1 && weight->place >= model->layers);
}

void mix_model_survey(struct mix_model *model, const struct gguf_header *header)
{
    survey_keys(model, header);
    bool tied = true;
    for (struct weight *weight = model->weights; weight < model->weights + model->count; weight++) {
        const char *name = weight->entry->name + model->prefix_length;
        weight->layer = layer_of(name);
        tied &= strcmp(name, "output.weight") != 0;
    }
    qsort(model->weights, model->count, sizeof *model->weights, compare_weights);

    uint32_t values = 0, downs = 0;
    for (struct weight *weight = model->weights; weight < model->weights + model->count; weight++) {
        const char *name = weight->entry->name + model->prefix_length;
        const enum role role = role_by_name(name, tied);
        model->value_count += role == ROLE_VALUE;
        weight->role = is_kept(name, weight->entry->tensor) ? ROLE_KEPT : role;
        if (weight->role == ROLE_VALUE)
            weight->place = values++;
        if (weight->role == ROLE_FFN_DOWN)
            place_down(model, weight, &downs);
    }
}

const char *mix_obstacle(const struct mix *mix, const struct mix_model *model)
{
    if (mix->boost == EVEN || !model->has_stray_down)
        return NULL;
    return !model->lacks_layers
               ? "this type gives some layers more bits, and an ffn_down tensor is not named for one "
                 "of the model's layers"
               : "this type gives some layers more bits, and the model has no block_count key for "
                 "its general.architecture";
}

/* The first and last eighths of the layers, and every third between. */
static bool is_favoured(uint64_t place, uint64_t count)
{
    return place < count / 8 || place >= 7 * count / 8 || (place - count / 8) % 3 == 2;
}

static enum dtype output_dtype(const struct mix *mix, const struct mix_model *model, uint64_t row)
{
    return mix->base == DT_Q8_0 || model->is_falcon || row % dtypes[mix->base].block_elems ? DT_Q8_0
                                                                                           : DT_Q6_K;
}

static enum dtype value_dtype(const struct mix *mix, const struct mix_model *model, uint64_t place)
{
    enum { SMALL_BOOSTED_LAYERS = 4 };
    if (model->experts == EIGHT_EXPERTS)
        return DT_Q8_0;
    if (mix->boost == MEDIUM && is_favoured(place, model->value_count))
        return DT_Q6_K;
    if ((mix->boost == SMALL && place < SMALL_BOOSTED_LAYERS) || (model->is_70b && mix->base == DT_Q4_K))
        return DT_Q5_K;
    return mix->base;
}

static enum dtype down_dtype(const struct mix *mix, const struct mix_model *model, uint64_t place)
{
    const bool favoured = mix->boost == MEDIUM && is_favoured(place, model->layers);
    if (model->is_falcon && mix->base == DT_Q4_K)
        return !favoured ? DT_Q4_K : place < model->layers / 16 ? DT_Q6_K : DT_Q5_K;
    if (mix->boost == SMALL && place < model->layers / 8)
        return DT_Q5_K;
    return favoured ? DT_Q6_K : mix->base;
}

static enum dtype wanted_dtype(const struct mix *mix, const struct mix_model *model,
                               const struct weight *weight)
{
    const bool eight_experts = model->experts == EIGHT_EXPERTS;
    switch (weight->role) {
    case ROLE_OUTPUT: return output_dtype(mix, model, tensor_row_length(weight->entry->tensor));
    case ROLE_VALUE: return value_dtype(mix, model, weight->place);
    case ROLE_FFN_DOWN: return down_dtype(mix, model, weight->place);
    case ROLE_KEY: return eight_experts ? DT_Q8_0 : mix->base;
    case ROLE_ATTENTION_OUT:
        return eight_experts && !model->is_falcon && mix->base == DT_Q4_K ? DT_Q5_K : mix->base;
    default: return mix->base;
    }
}

/* Rows that are not whole blocks of 256 take blocks of 32 with at least as many bits, and else f16. */
static enum dtype fitted_dtype(enum dtype dtype, uint64_t row)
{
    if (row % dtypes[dtype].block_elems == 0)
        return dtype;
    const enum dtype smaller = dtype == DT_Q4_K ? DT_Q5_0 : dtype == DT_Q5_K ? DT_Q5_1 : DT_Q8_0;
    return row % dtypes[smaller].block_elems ? DT_F16 : smaller;
}

enum dtype mix_dtype(const struct mix *mix, const struct mix_model *model, const struct weight *weight)
{
    const struct tensor *tensor = weight->entry->tensor;
    if (weight->role == ROLE_KEPT)
        return tensor->dtype;
    if (dtypes[mix->base].class != CLASS_BLOCK)
        return mix->base;
    return fitted_dtype(wanted_dtype(mix, model, weight), tensor_row_length(tensor));
}
