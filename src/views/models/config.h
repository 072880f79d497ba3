/* A model's config.json, edited as text: all that is not changed stays as Python wrote it, NaN included. */
#pragma once

#include "base/json_span.h"
#include "source/source.h"
#include "views/file.h"

/* A config with 21,000 labels has 2 MB. */
#define MAX_CONFIG_BYTES (8 * MIB)

struct config_edit {
    struct source *source;
    const char *torch_dtype; /* NULL keeps the config's */
    bool drop_quantization;
};

/* Its outermost value. */
struct json_span config_span(const struct source *source);

/* `edit` lives as long as the checkpoint, and its source holds an object. */
struct file edited_config(const struct config_edit *edit);
