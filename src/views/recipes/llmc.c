/* The files that llm.c loads GPT-2 from: 256 int32, then the weights, all layers of one kind at a time. */
#include "tensor/strided.h"
#include "views/recipes/preset.h"

enum { MAGIC = 20240326, HEADER_BYTES = 1024, VOCABULARY_MULTIPLE = 128, F32_VERSION = 3, BF16_VERSION = 5 };
enum { HEAD_SAMPLE_BYTES = 4096 };

struct gpt2 {
    uint64_t context, vocabulary, layers, heads, channels;
};

/* In multiples of the channels. Hugging Face holds each matrix as [in, out], and llm.c as [out, in]. */
static const struct layer_weight {
    const char *name;
    uint64_t rows, columns;
} layer_weights[] = {
    {"ln_1.weight", 1, 0},      {"ln_1.bias", 1, 0},          {"attn.c_attn.weight", 1, 3},
    {"attn.c_attn.bias", 3, 0}, {"attn.c_proj.weight", 1, 1}, {"attn.c_proj.bias", 1, 0},
    {"ln_2.weight", 1, 0},      {"ln_2.bias", 1, 0},          {"mlp.c_fc.weight", 1, 4},
    {"mlp.c_fc.bias", 4, 0},    {"mlp.c_proj.weight", 4, 1},  {"mlp.c_proj.bias", 1, 0},
};

static bool require_plain_gpt2(const struct preset *p)
{
    return preset_require(p, p->config, "model_type", "\"gpt2\"", "[\"gpt2\"]") &&
           preset_require(p, p->config, "activation_function", "\"gelu_new\"",
                          "[\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_fast\"]") &&
           preset_require(p, p->config, "layer_norm_epsilon", "1e-5", "[1e-5]") &&
           preset_require(p, p->config, "scale_attn_weights", "true", "[true]") &&
           preset_require(p, p->config, "scale_attn_by_inverse_layer_idx", "false", "[false]") &&
           preset_require(p, p->config, "tie_word_embeddings", "true", "[true]");
}

static bool describe(struct preset *p, struct gpt2 *model)
{
    bool found;
    if (!preset_find_prefix(p, "wte.weight", &found))
        return false;
    if (!found)
        return fail(p->err, ERR_UNSUPPORTED, "this is no GPT-2: it has no wte.weight");
    return preset_read_config(p, "config.json") && require_plain_gpt2(p) &&
           preset_size(p, "n_positions", 1024, &model->context) &&
           preset_size(p, "vocab_size", 50257, &model->vocabulary) &&
           preset_size(p, "n_layer", 12, &model->layers) && preset_size(p, "n_head", 12, &model->heads) &&
           preset_size(p, "n_embd", 768, &model->channels) &&
           (model->channels % model->heads == 0 ||
            fail(p->err, ERR_UNSUPPORTED, "%zu channels do not divide into %zu heads", model->channels,
                 model->heads));
}

/* transformers runs a stored head that differs from the embeddings, whatever the config says. One that was
 * trained apart differs throughout, so the first values tell it from a copy. */
static bool require_tied_head(struct preset *p, const struct gpt2 *model)
{
    const char *prefix = preset_head_prefix(p, "transformer.");
    if (!prefix || !preset_find(p, prefix, "lm_head.weight"))
        return prefix;
    const struct entry *head = preset_weight(p, prefix, "lm_head.weight", model->vocabulary, model->channels);
    const struct entry *embeddings =
        head ? preset_weight(p, p->prefix, "wte.weight", model->vocabulary, model->channels) : NULL;
    if (!embeddings || share_storage(head, embeddings))
        return embeddings;
    uint8_t samples[2][HEAD_SAMPLE_BYTES];
    const size_t length = min_u64(HEAD_SAMPLE_BYTES, dtype_bytes(DT_F32, head->tensor->elems));
    return tensor_read(head->tensor, DT_F32, 0, length, samples[0], p->err) &&
           tensor_read(embeddings->tensor, DT_F32, 0, length, samples[1], p->err) &&
           (memcmp(samples[0], samples[1], length) == 0 ||
            fail(p->err, ERR_UNSUPPORTED,
                 "tensor " QUOTED " differs from " QUOTED ", and the program ties them", head->name,
                 embeddings->name));
}

static bool add_layers(struct preset *p, const struct gpt2 *model)
{
    for (const struct layer_weight *kind = layer_weights; kind < layer_weights + COUNT_OF(layer_weights);
         kind++) {
        for (size_t layer = 0; layer < model->layers; layer++) {
            const struct entry *weight = preset_layer_weight(
                p, "h", layer, kind->name, kind->rows * model->channels, kind->columns * model->channels);
            const struct tensor *tensor =
                weight ? tensor_reverse_axes(p->recipes->documents->arena, weight->tensor, p->err) : NULL;
            if (!tensor || !layout_add_tensor(p->layout, weight->name, tensor, p->dtype, p->err))
                return false;
        }
    }
    return preset_refuse_unused(p, "h", (const char *[]){".attn.bias", ".attn.masked_bias", NULL});
}

static bool add_file(struct preset *p, const struct gpt2 *model, const char *name, enum dtype dtype,
                     uint32_t version)
{
    const uint64_t padded = round_up(model->vocabulary, VOCABULARY_MULTIPLE), channels = model->channels;
    const uint32_t header[] = {MAGIC,         version,      model->context, model->vocabulary,
                               model->layers, model->heads, channels,       padded};
    p->dtype = dtype;
    return (p->layout = layout_new(p->recipes, name, p->err)) &&
           layout_add_literal(p->layout, SEGMENT_VALUES, DT_I32, header, COUNT_OF(header), p->err) &&
           layout_add_padding(p->layout, HEADER_BYTES, p->err) &&
           preset_add(p, preset_weight(p, p->prefix, "wte.weight", model->vocabulary, channels)) &&
           preset_add_zeros(p, (padded - model->vocabulary) * channels) &&
           preset_add(p, preset_weight(p, p->prefix, "wpe.weight", model->context, channels)) &&
           add_layers(p, model) && preset_add(p, preset_weight(p, p->prefix, "ln_f.weight", channels, 0)) &&
           preset_add(p, preset_weight(p, p->prefix, "ln_f.bias", channels, 0)) &&
           layout_finish(p->layout, p->err);
}

bool add_llmc(struct preset *p)
{
    struct gpt2 model;
    return describe(p, &model) && require_tied_head(p, &model) &&
           add_file(p, &model, "llmc-f32.bin", DT_F32, F32_VERSION) &&
           add_file(p, &model, "llmc-bf16.bin", DT_BF16, BF16_VERSION);
}
