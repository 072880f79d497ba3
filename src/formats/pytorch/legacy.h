/* The format of torch before 1.6: five pickles, then each storage's count of elements and its bytes. */
#pragma once

#include "formats/format.h"

bool probe_legacy(const uint8_t *head, size_t length);
bool scan_legacy(struct scan *scan, struct error *err);
