/* llama.cpp's format: one file, the parts of a split one, or the blob that an Ollama manifest names. */
#pragma once

#include "formats/format.h"
#include "formats/gguf/header.h"

extern const struct format gguf_format;

bool gguf_can_read(const struct source *source);

/* The file that holds the model's keys, from any file that the format reads. */
struct source *gguf_first_part(struct sources *sources, struct source *named, struct error *err);

/* True for the keys that tie the parts of a split model together. */
bool gguf_is_split_key(struct gguf_text name);
