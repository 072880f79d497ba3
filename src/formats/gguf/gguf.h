/* llama.cpp's format: one file, the parts of a split one, or the blob that an Ollama manifest names. */
#pragma once

#include "formats/format.h"

extern const struct format gguf_format;

/* The file that holds the model's keys, from any file that the format reads. */
struct source *gguf_first_part(struct sources *sources, struct source *named, struct error *err);
