#include "schemes/schemes.h"

#include "base/text.h"
#include "schemes/undecoded.h"
#include "schemes/weight.h"

/* Tried in this order. */
static const struct scheme *const schemes[] = {
    &fp8_scheme,       &awq_scheme,      &gptq_scheme,
    &bnb_4bit_scheme,  &bnb_int8_scheme, &ct_int8_scheme,
    &ct_packed_scheme, &ct_nvfp4_scheme, &modelopt_nvfp4_scheme,
    &ct_mxfp4_scheme,  &gpt_oss_scheme,  &gpt_oss_original_scheme,
};

/* What only quantised inference uses. A weight takes those of its layer as parts, so that they leave the
 * views with the rest. */
static const struct leftover {
    const char *name;
    bool of_attention; /* may also stand one level up, where the first weight below takes it */
} leftovers[] = {
    {"input_scale", false},
    {"input_zero_point", false},
    {"input_global_scale", false},
    {"input_scale_ub", false},
    {"activation_scale", false},
    {"output_scale", false},
    {"output_zero_point", false},
    {"weight_shape", false},
    {"weight_zero_point", false},
    {"q_scale", true},
    {"k_scale", true},
    {"v_scale", true},
    {"kv_scale", true},
    {"prob_scale", true},
    {"q_zero_point", true},
    {"k_zero_point", true},
    {"v_zero_point", true},
};

struct search {
    struct model model;
    bool applies[COUNT_OF(schemes)];
    bool occurs[COUNT_OF(leftovers)]; /* saves looking for each beside every weight */
};

struct found_parts {
    const char *names[MAX_SCHEME_PARTS + 2 * COUNT_OF(leftovers)];
    size_t count;
};

static void take_part(struct found_parts *parts, struct entry *entry, unsigned flags)
{
    if (entry && is_free_entry(entry)) {
        entry->flags = (entry->flags & ~IN_VIEWS) | flags;
        parts->names[parts->count++] = entry->name;
    }
}

/* That of "mlp." for the stem "mlp.up_proj.", and 0 at the top. */
static size_t parent_length(const char *name, size_t stem_length)
{
    const char *dot = stem_length ? memrchr(name, '.', stem_length - 1) : NULL;
    return dot ? dot + 1 - name : 0;
}

/* Those of "layer.weight" are "layer.NAME", and those of fused experts "experts_NAME". */
static void take_leftovers(const struct search *search, char *name, size_t length, struct found_parts *parts)
{
    const bool in_layer = ends_with(name, "weight");
    const size_t stem = in_layer ? length - strlen("weight") : length + 1;
    const size_t parent = parent_length(name, stem);
    name[length] = '_';
    for (size_t i = 0; i < COUNT_OF(leftovers); i++) {
        if (search->occurs[i])
            take_part(parts, find_free_entry(search->model.catalog, name, stem, leftovers[i].name),
                      BESIDE_WEIGHT);
        if (search->occurs[i] && leftovers[i].of_attention && in_layer)
            take_part(parts, find_free_entry(search->model.catalog, name, parent, leftovers[i].name),
                      BESIDE_WEIGHT);
    }
    name[length] = '\0';
}

/* Adds the weight if it has a tensor, and otherwise skips it for the reason in `err`. */
static bool replace_parts(struct search *search, const struct weight *weight, struct error *err)
{
    struct catalog *catalog = search->model.catalog;
    char name[MAX_NAME_BYTES + MAX_SUFFIX_BYTES];
    const size_t length =
        stpcpy(mempcpy(name, weight->parts[0]->name, weight->stem_length), weight->scheme->weight_suffix) -
        name;
    struct found_parts parts = {.count = 0};
    for (size_t i = 0; i < MAX_SCHEME_PARTS; i++)
        take_part(&parts, weight->parts[i], 0);
    take_leftovers(search, name, length, &parts);
    if (!note_taken_layer(&search->model, weight->parts[0], err))
        return false;
    if (!weight->tensor) {
        const struct error reason = *err;
        return catalog_skip(catalog, name, reason.text, err);
    }
    struct origin *origin = origin_new(catalog->arena, weight->scheme_name, parts.count, err);
    for (size_t i = 0; origin && i < parts.count; i++)
        origin->parts[i].name = parts.names[i];
    const struct entry entry = {name, .origin = origin, .tensor = weight->tensor, .name_length = length,
                                .flags = IN_VIEWS};
    return origin && catalog_add(catalog, entry, err);
}

static bool find_parts(const struct model *model, const struct scheme *scheme, struct entry *codes,
                       struct weight *out)
{
    const char *suffix = scheme->part_suffixes[0];
    const size_t stem = codes->name_length - strlen(suffix);
    if (!scheme->may_hold_codes(codes->tensor) || strlen(suffix) > codes->name_length ||
        strcmp(codes->name + stem, suffix) != 0)
        return false;
    *out = (struct weight){scheme, &model->config, model->catalog->arena, {codes}, stem, scheme->name, NULL};
    for (size_t i = 1; i < MAX_SCHEME_PARTS && scheme->part_suffixes[i]; i++)
        out->parts[i] = find_free_entry(model->catalog, codes->name, stem, scheme->part_suffixes[i]);
    return true;
}

/* In Falcon, MPT, BLOOM and the like, AutoAWQ divides the activation that feeds the MLP's last layer. */
static bool follows_scaled_activation(const struct catalog *catalog, const struct weight *weight)
{
    static const char *const names[] = {"act.scales", "gelu_impl.scales"};
    const char *name = weight->parts[0]->name;
    const size_t parent = parent_length(name, weight->stem_length);
    for (size_t i = 0; weight->scheme == &awq_scheme && i < COUNT_OF(names); i++) {
        const struct entry *scales = find_free_entry(catalog, name, parent, names[i]);
        if (scales && scales->tensor->elems == tensor_row_length(weight->tensor))
            return true;
    }
    return false;
}

/* ModelOpt's AWQ, SmoothQuant and SVDQuant fold a factor out of the weight and into the layer's input, as
 * QuaRot and SpinQuant do a rotation. */
static bool require_plain_input(const struct search *search, const struct weight *weight, struct error *err)
{
    const struct entry *codes = weight->parts[0];
    if (weight->config->rotates_activations)
        return fail(err, ERR_UNSUPPORTED,
                    "a model that rotates its activations at run time is not supported");
    if (follows_scaled_activation(search->model.catalog, weight))
        return fail(err, ERR_UNSUPPORTED, "a layer whose input AWQ scales at run time is not supported");
    return !ends_with(codes->name, "weight") ||
           !find_free_entry(search->model.catalog, codes->name, codes->name_length - strlen("weight"),
                            "pre_quant_scale") ||
           fail(err, ERR_UNSUPPORTED, "a layer with a pre_quant_scale is not supported");
}

static bool try_schemes(struct search *search, struct entry *codes, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        struct weight weight;
        if (!search->applies[i] || !find_parts(&search->model, schemes[i], codes, &weight))
            continue;
        if (schemes[i]->decode(&weight, err) && require_plain_input(search, &weight, err))
            return replace_parts(search, &weight, err);
        weight.tensor = NULL;
        if (err->kind != ERR_ABSENT)
            return err->kind == ERR_UNSUPPORTED && replace_parts(search, &weight, err);
    }
    return true;
}

/* ModelOpt has one quant_method for many layouts. */
static bool is_known_algorithm(const struct quant_config *config)
{
    static const char *const known[] = {
        "FP8",         "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO", "MXFP8", "NVFP4",
        "W4A16_NVFP4", "MIXED_PRECISION",           NULL};
    struct error ignored;
    return require_setting(&(struct weight){.config = config}, "quant_algo", known, &ignored);
}

static void choose_schemes(struct search *search)
{
    const struct quant_config *config = &search->model.config;
    for (size_t i = 0; i < COUNT_OF(schemes) && is_known_algorithm(config); i++) {
        search->applies[i] = !config->method && !config->damage_hides_scheme;
        for (const char *const *method = schemes[i]->methods; *method; method++)
            search->applies[i] |= config_method_is(config, *method);
        search->model.method_known |= search->applies[i];
    }
}

/* Most models show by their tensors that the config cannot matter, and it is then left unread. */
static bool may_be_quantised(const struct model *model)
{
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        const struct entry *entry = &model->catalog->entries.items[i];
        const struct tensor *tensor = entry->tensor;
        if (may_be_codes(tensor) || is_minifloat(tensor) || tensor->dtype == DT_U8 ||
            (tensor->rank == 2 && tensor->dims[1] == 1) || strstr(entry->name, "scale"))
            return true;
    }
    return false;
}

static bool decode_model(struct search *search, struct error *err)
{
    const struct model *model = &search->model;
    choose_schemes(search);
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        const struct entry *entry = &model->catalog->entries.items[i];
        for (size_t j = 0; strchr(entry->name, '_') && j < COUNT_OF(leftovers); j++)
            search->occurs[j] |= ends_with(entry->name, leftovers[j].name);
    }
    for (size_t i = model->first_entry; i < model->end_entry; i++) {
        struct entry *entry = &model->catalog->entries.items[i];
        if (is_free_entry(entry) && entry->tensor->elems && !try_schemes(search, entry, err))
            return false;
    }
    return skip_undecoded(model, err);
}

bool schemes_decode(struct catalog *catalog, size_t first_entry, size_t entry_count,
                    const struct side_files *files, struct error *err)
{
    struct search search = {.model = {catalog, first_entry, .end_entry = first_entry + entry_count}};
    if (!may_be_quantised(&search.model))
        return true;
    const bool ok = ((search.model.taken_layers = json_object()) || fail_memory(err)) &&
                    config_load(&search.model.config, files, err) && decode_model(&search, err);
    json_decref(search.model.taken_layers);
    json_decref(search.model.config.settings);
    return ok;
}

bool schemes_place(struct catalog *catalog, size_t stored_count, struct error *err)
{
    struct entry *entries = catalog->entries.items;
    size_t left = catalog->entries.count - stored_count;
    if (left == 0)
        return true;
    struct entry *weights = allocate(left, sizeof *weights, err);
    if (!weights)
        return false;
    memcpy(weights, entries + stored_count, left * sizeof *weights);
    /* The weights are in the order of their codes, so one pass from the end merges them. */
    for (size_t i = stored_count; left && i-- > 0;) {
        if (entries[i].name == weights[left - 1].origin->parts[0].name) {
            entries[i + left] = weights[left - 1];
            left--;
        }
        entries[i + left] = entries[i];
    }
    free(weights);
    return catalog_sort_names(catalog, err);
}
