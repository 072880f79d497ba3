/* What the files beside the weights say about their quantisation. */
#pragma once

#include "schemes/schemes.h"

/* One way in which the model's weights share scales. */
struct layout {
    uint64_t block_rows, block_columns; /* 0 for the whole axis */
    uint64_t bits;
    bool is_float, has_zeros, has_index;
};

/* Mixed-precision models have two or three. */
enum { MAX_LAYOUTS = 64 };

/* Stands for the method of settings that name none. */
extern const char UNNAMED_METHOD[];

struct quant_config {
    const struct side_files *files;
    bool has_file;      /* whether or not it declares a scheme */
    json_t *settings;   /* NULL if no scheme is declared */
    const char *method; /* likewise */
    struct layout layouts[MAX_LAYOUTS];
    size_t layout_count;
    const char *gptqmodel_version; /* NULL if another program wrote the model */
    bool rotates_activations;      /* the weights are right only for inputs that are rotated at run time */
    /* Of a file that could not be read: `kind` is 0 if there was none. */
    struct error damage;
    bool damage_hides_scheme; /* the file speaks of quantisation */
};

/* Fails only for lack of memory. Release `settings` either way. */
bool config_load(struct quant_config *config, const struct side_files *files, struct error *err);

bool config_method_is(const struct quant_config *config, const char *method);
const char *config_text(const struct quant_config *config, const char *key, const char *fallback);
/* 0 if the setting is absent, or not a positive number. */
uint64_t config_count(const struct quant_config *config, const char *key);
