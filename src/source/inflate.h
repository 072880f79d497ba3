/* Any range of a deflated member. A pass in order inflates each byte once; other reads resume from a restart
 * point. */
#pragma once

#include "source/member.h"

/* The range lies within the member. A read of the last bytes fails if the CRC is wrong. */
bool inflate_range(const struct member *member, uint64_t offset, size_t length, uint8_t *out,
                   struct error *err);
