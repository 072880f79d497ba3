/* One pass over a deflated member, which can be copied to resume from the same place later. */
#pragma once

#include "source/member.h"

struct inflater;

struct inflater *inflater_new(const struct member *member, struct error *err);
struct inflater *inflater_copy(struct inflater *original, struct error *err);
void inflater_free(struct inflater *inflater);

/* The next bytes, which must lie within the member. With the last of them, its length and CRC are verified.
 */
bool inflater_read(struct inflater *inflater, size_t length, uint8_t *out, struct error *err);
bool inflater_skip(struct inflater *inflater, uint64_t length, struct error *err);

/* Zip's CRC-32, which starts from zero. */
uint32_t extend_crc(uint32_t crc, const uint8_t *bytes, size_t length);
bool require_crc(const struct member *member, uint32_t crc, struct error *err);
