/* models/gguf/: a GGUF source as one file, as it is stored and in each of llama-quantize's types. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "views/documents.h"

bool add_gguf_models(struct documents *documents, struct checkpoint *checkpoint, struct error *err);
