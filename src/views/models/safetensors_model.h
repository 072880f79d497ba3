/* models/safetensors/: the whole checkpoint as folders that from_pretrained loads. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "views/documents.h"

bool add_safetensors_models(struct documents *documents, struct checkpoint *checkpoint, struct error *err);
