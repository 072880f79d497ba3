#pragma once

#include "checkpoint/checkpoint.h"

/* Keeps the tensors under `options.key`, without that prefix. If there are none, the error lists the keys. */
bool select_key(struct checkpoint *checkpoint, struct error *err);
