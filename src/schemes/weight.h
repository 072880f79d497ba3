/* What a scheme is, and what its file works with. A scheme is one file and one row in schemes.c. */
#pragma once

#include "schemes/config.h"
#include "schemes/scaled.h"

enum { MAX_SCHEME_PARTS = 8, MAX_SUFFIX_BYTES = 64 };

struct weight;

/* Names are a stem and a suffix: "q_proj." and "qweight". */
struct scheme {
    const char *name;
    /* The values of quant_method that use it. It is also tried where none is declared. */
    const char *methods[6];
    const char *weight_suffix;
    /* The first is that of the codes, from which the others are looked for. */
    const char *part_suffixes[MAX_SCHEME_PARTS];
    bool (*may_hold_codes)(const struct tensor *);
    /* Sets the weight's tensor. Fails with ERR_ABSENT if the tensors are not this scheme's, ERR_UNSUPPORTED
     * to have the weight skipped, and otherwise to have the checkpoint refused. */
    bool (*decode)(struct weight *, struct error *);
};

struct weight {
    const struct scheme *scheme;
    const struct quant_config *config;
    struct arena *arena;
    /* In the order of the suffixes; NULL where there is none. */
    struct entry *parts[MAX_SCHEME_PARTS];
    size_t stem_length;
    const char *scheme_name;
    const struct tensor *tensor;
};

extern const struct scheme awq_scheme, bnb_4bit_scheme, bnb_int8_scheme, ct_int8_scheme, ct_mxfp4_scheme,
    ct_nvfp4_scheme, ct_packed_scheme, fp8_scheme, gpt_oss_scheme, gpt_oss_original_scheme, gptq_scheme,
    modelopt_nvfp4_scheme;

#define fail_not_this_scheme(err) fail(err, ERR_ABSENT, "another scheme")

static inline const struct tensor *part_of(const struct weight *weight, size_t part)
{
    return weight->parts[part] ? weight->parts[part]->tensor : NULL;
}

/* The entry named by the start of `name` and `suffix`, if it is stored and no scheme has taken it. */
struct entry *find_free_entry(const struct catalog *catalog, const char *name, size_t stem_length,
                              const char *suffix);
bool is_free_entry(const struct entry *entry);

/* Floats of a byte or less, and floats that can stand for themselves. */
bool is_minifloat(const struct tensor *tensor);
bool is_wide_float(const struct tensor *tensor);
bool is_i8_matrix(const struct tensor *tensor);
bool is_u8_matrix(const struct tensor *tensor);
bool is_i32_matrix(const struct tensor *tensor);

/* These have the weight skipped. The first names what the config would have said. */
bool require_config(const struct weight *weight, const char *needed, struct error *err);
bool require_scales_in_rows(const struct weight *weight, size_t part, struct error *err);
/* A setting, if present, must be one of `known`, which ends in NULL. */
bool require_setting(const struct weight *weight, const char *key, const char *const *known,
                     struct error *err);
bool require_part(const struct weight *weight, size_t part, struct error *err);
bool require_dtype(const struct weight *weight, size_t part, enum dtype dtype, struct error *err);
bool require_floats(const struct weight *weight, size_t part, struct error *err);

/* These have the checkpoint refused. */
bool require_shape(const struct weight *weight, size_t part, const struct shape *shape, struct error *err);
bool require_elems(const struct weight *weight, size_t part, uint64_t elems, struct error *err);
bool fail_shape(const struct weight *weight, size_t part, const char *wanted, struct error *err);

/* Makes an i32 part the index of an axis. */
bool use_index(const struct weight *weight, size_t part, struct grid_axis *axis, struct error *err);
