/* torch.distributed.checkpoint: a pickle named .metadata says where in the files beside it each chunk of each
 * tensor lies, as an archive of its own. */
#pragma once

#include "formats/format.h"

bool probe_distributed(const uint8_t *head, size_t length);
bool scan_distributed(struct scan *scan, struct error *err);
