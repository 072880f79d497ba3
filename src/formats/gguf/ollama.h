/* Ollama keeps a model as MODELS/manifests/HOST/OWNER/NAME/TAG, which names a GGUF file in MODELS/blobs. */
#pragma once

#include "source/source.h"

bool is_ollama_manifest(const uint8_t *head, size_t length);

struct source *ollama_open_model(struct sources *sources, struct source *manifest, struct error *err);
