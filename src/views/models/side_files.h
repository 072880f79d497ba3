/* The files beside the weights that loaders need: configs, tokenizers, chat templates. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "views/file.h"

/* Real pipelines have under ten. */
enum { MAX_COMPONENTS = 256 };

enum side_role {
    CARRIED,
    DESCRIBES_PARTS, /* of quantised weights, so it goes when they are decoded */
    MODEL_CONFIG,    /* holds a JSON object */
};

struct side_file {
    const char *path;      /* within the model's folder */
    struct source *source; /* NULL if it cannot be read */
    const char *fault;     /* why not */
    enum side_role role;
    size_t component; /* of a config or of a description of parts */
};

struct side_files {
    struct checkpoint *checkpoint;
    ARRAY_OF(struct side_file) list;
};

/* Gives the name that loaders expect of the component's weights. These fail only for want of memory. */
const char *add_component_files(struct side_files *files, size_t component, struct error *err);
/* The subfolders that model_index.json or modules.json lists and that are not components. */
bool add_subfolder_files(struct side_files *files, struct error *err);

struct file carried_file(struct source *source);
