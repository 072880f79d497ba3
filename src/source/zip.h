/* The directory of a zip archive that fills a range of a source. */
#pragma once

#include "source/member.h"

/* Twice the limit on tensors, and room for 128 bytes of directory for each. */
enum { MAX_ZIP_ENTRIES = 1 << 21 };
#define MAX_ZIP_DIRECTORY (256 * MIB)

struct zip_entry {
    const char *name; /* any bytes, then a NUL */
    uint64_t header_offset, packed_size, size;
    uint32_t crc;
    uint16_t name_length, flags, method;
};

struct zip {
    struct source *source;
    struct source_range range;
    struct zip_entry *entries; /* in the directory's order */
    size_t count;
    const struct zip_entry **by_name;
    struct arena arena;
};

/* Whether a file starts like an archive. If so, `name` is as much of the first member's name as `head` holds:
 * none if the archive is empty. */
bool zip_probe(const uint8_t *head, size_t length, const char **name, size_t *name_length);

/* Reads the directory alone, and notes the archive in the source for zip_verify(). Two entries of one name
 * are refused. zip_close() is due only after success. */
bool zip_open(struct zip *zip, struct source *source, uint64_t offset, uint64_t size, struct error *err);
void zip_close(struct zip *zip);

/* NULL if there is none. */
const struct zip_entry *zip_find(const struct zip *zip, const char *name, size_t length);

/* Finds an entry's bytes. The error names the entry, here and below. */
bool zip_member(const struct zip *zip, const struct zip_entry *entry, struct member *member,
                struct error *err);
/* member_load() of an entry: its `size` bytes and a NUL, for free(). */
uint8_t *zip_load(const struct zip *zip, const struct zip_entry *entry, size_t limit, struct error *err);

/* Verifies, in parallel, every member of every archive that was opened in the source, which need have none.
 * The error names the file and the first damaged member. */
bool zip_verify(struct source *source, struct error *err);
