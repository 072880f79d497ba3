/* The format of torch before 0.1.10, in which torchvision's first ResNets still circulate: a tar archive of
 * the files "sys_info", "pickle", "tensors" and "storages", which refer to each other by number. */
#pragma once

#include "formats/format.h"

bool probe_tar(const uint8_t *head, size_t length);
bool scan_tar(struct scan *scan, struct error *err);
