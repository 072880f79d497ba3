/* The records are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "source/zip.h"

#include "base/cursor.h"
#include "base/pool.h"

#define LOCAL_MAGIC "PK\3\4"
#define ENTRY_MAGIC "PK\1\2"
#define END_MAGIC "PK\5\6"
#define END64_MAGIC "PK\6\6"
#define LOCATOR_MAGIC "PK\6\7"

enum { MAGIC_BYTES = 4, LOCAL_BYTES = 30, ENTRY_BYTES = 46, END_BYTES = 22, END64_BYTES = 56 };
enum { LOCATOR_BYTES = 20, ZIP64_FIELD = 1, FLAG_ENCRYPTED = 1, METHOD_STORED = 0, METHOD_DEFLATED = 8 };

/* Deflate spends at least two bits on a run of 258 bytes, so even an array of zeros stays below this. */
enum { MAX_INFLATION = 1032 };

struct directory {
    uint64_t offset, size, count;
};

static bool has_magic(const uint8_t *record, const char *magic)
{
    return memcmp(record, magic, MAGIC_BYTES) == 0;
}

bool zip_probe(const uint8_t *head, size_t length, const char **name, size_t *name_length)
{
    const bool has_member = length >= MAGIC_BYTES && has_magic(head, LOCAL_MAGIC);
    const size_t start = min_u64(length, LOCAL_BYTES);
    *name = (const char *)head + start;
    *name_length = has_member && length > start ? min_u64(get_u16(head + 26), length - start) : 0;
    return has_member || (length >= MAGIC_BYTES && has_magic(head, END_MAGIC));
}

/* NULL unless the archive holds the range. */
static const uint8_t *bytes_at(const struct zip *zip, uint64_t offset, uint64_t length)
{
    return range_within(offset, length, zip->range.size)
               ? mapping_bytes(&zip->source->map, zip->range.offset + offset, length)
               : NULL;
}

static const uint8_t *record_at(const struct zip *zip, uint64_t offset, uint64_t length, const char *magic)
{
    const uint8_t *record = bytes_at(zip, offset, length);
    return record && has_magic(record, magic) ? record : NULL;
}

/* Only a comment follows the end record. */
static const uint8_t *find_end(const struct zip *zip, uint64_t *offset)
{
    for (uint64_t after = 0; after <= UINT16_MAX && after + END_BYTES <= zip->range.size; after++) {
        *offset = zip->range.size - END_BYTES - after;
        const uint8_t *end = record_at(zip, *offset, END_BYTES, END_MAGIC);
        if (end && get_u16(end + 20) <= after)
            return end;
    }
    return NULL;
}

static bool find_directory(const struct zip *zip, struct directory *directory, struct error *err)
{
    uint64_t end_offset;
    const uint8_t *end = find_end(zip, &end_offset);
    if (!end)
        return fail(err, ERR_CORRUPT, "the zip archive has no directory at its end: " CUT_SHORT);
    *directory = (struct directory){get_u32(end + 16), get_u32(end + 12), get_u16(end + 10)};
    const uint8_t *locator = record_at(zip, end_offset - LOCATOR_BYTES, LOCATOR_BYTES, LOCATOR_MAGIC);
    if (locator) {
        end_offset = get_u64(locator + 8);
        if (!(end = record_at(zip, end_offset, END64_BYTES, END64_MAGIC)))
            return fail(err, ERR_CORRUPT, "the zip64 end record is damaged");
        *directory = (struct directory){get_u64(end + 48), get_u64(end + 40), get_u64(end + 32)};
    }
    if (!range_within(directory->offset, directory->size, end_offset) ||
        directory->count > directory->size / ENTRY_BYTES)
        return fail(err, ERR_CORRUPT, "the zip directory is damaged: %zu entries in %zu bytes at offset %zu",
                    directory->count, directory->size, directory->offset);
    if (directory->count > MAX_ZIP_ENTRIES || directory->size > MAX_ZIP_DIRECTORY)
        return fail(err, ERR_UNSUPPORTED, "the zip directory is past the limit of %d entries or %zu MiB",
                    MAX_ZIP_ENTRIES, MAX_ZIP_DIRECTORY / MIB);
    return true;
}

/* The zip64 field holds, in this order, those numbers that did not fit in 32 bits. */
static void widen_entry(struct zip_entry *entry, const uint8_t *extra, size_t extra_length)
{
    uint64_t *const numbers[] = {&entry->size, &entry->packed_size, &entry->header_offset};
    for (size_t at = 0, end; at + 4 <= extra_length; at = end) {
        end = min_u64(at + 4 + get_u16(extra + at + 2), extra_length);
        if (get_u16(extra + at) != ZIP64_FIELD)
            continue;
        at += 4;
        for (size_t i = 0; i < COUNT_OF(numbers) && at + 8 <= end; i++)
            if (*numbers[i] == UINT32_MAX) {
                *numbers[i] = get_u64(extra + at);
                at += 8;
            }
    }
}

/* Takes one entry off the front of the directory. Its sizes and CRC hold with a data descriptor too. */
static bool read_entry(struct zip *zip, struct directory *rest, struct zip_entry *entry, struct error *err)
{
    const uint8_t *record = record_at(zip, rest->offset, ENTRY_BYTES, ENTRY_MAGIC);
    const size_t name_length = record ? get_u16(record + 28) : 0, extra = record ? get_u16(record + 30) : 0;
    const size_t length = ENTRY_BYTES + name_length + extra + (record ? get_u16(record + 32) : 0);
    if (!record || length > rest->size)
        return fail(err, ERR_CORRUPT, "the zip directory is damaged at offset %zu", rest->offset);
    *entry = (struct zip_entry){.name = arena_copy(&zip->arena, record + ENTRY_BYTES, name_length, err),
                                .name_length = name_length,
                                .flags = get_u16(record + 8),
                                .method = get_u16(record + 10),
                                .crc = get_u32(record + 16),
                                .packed_size = get_u32(record + 20),
                                .size = get_u32(record + 24),
                                .header_offset = get_u32(record + 42)};
    widen_entry(entry, record + ENTRY_BYTES + name_length, extra);
    rest->offset += length;
    rest->size -= length;
    return entry->name != NULL;
}

static bool read_entries(struct zip *zip, struct error *err)
{
    struct directory directory;
    if (!find_directory(zip, &directory, err))
        return false;
    zip->count = directory.count;
    zip->entries = arena_allocate(&zip->arena, zip->count + 1, sizeof *zip->entries, err);
    if (!zip->entries)
        return false;
    /* Members that overlap would let a small file claim any amount of work. */
    uint64_t room = directory.offset;
    for (struct zip_entry *entry = zip->entries; entry < zip->entries + zip->count; entry++) {
        if (!read_entry(zip, &directory, entry, err))
            return false;
        if (entry->packed_size > room)
            return fail(err, ERR_CORRUPT, "zip member " QUOTED " overlaps others or passes the archive's end",
                        entry->name);
        room -= entry->packed_size;
    }
    return directory.size == 0 ||
           fail(err, ERR_CORRUPT, "the zip directory holds more than the %zu entries it counts", zip->count);
}

static int compare_names(const void *left, const void *right)
{
    const struct zip_entry *a = *(const struct zip_entry *const *)left;
    const struct zip_entry *b = *(const struct zip_entry *const *)right;
    return a->name_length != b->name_length ? a->name_length - b->name_length
                                            : memcmp(a->name, b->name, a->name_length);
}

static bool sort_names(struct zip *zip, struct error *err)
{
    zip->by_name = arena_allocate(&zip->arena, zip->count + 1, sizeof(struct zip_entry *), err);
    if (!zip->by_name)
        return false;
    for (size_t i = 0; i < zip->count; i++)
        zip->by_name[i] = &zip->entries[i];
    qsort(zip->by_name, zip->count, sizeof(struct zip_entry *), compare_names);
    for (size_t i = 1; i < zip->count; i++)
        if (compare_names(&zip->by_name[i - 1], &zip->by_name[i]) == 0)
            return fail(err, ERR_CORRUPT, "zip member " QUOTED " stands twice", zip->by_name[i]->name);
    return true;
}

bool zip_open(struct zip *zip, struct source *source, uint64_t offset, uint64_t size, struct error *err)
{
    *zip = (struct zip){.source = source, .range = {offset, size}};
    if (!range_within(offset, size, source->map.size))
        return fail(err, ERR_CORRUPT, "a zip archive of %zu bytes is due at offset %zu: " CUT_SHORT, size,
                    offset);
    if (read_entries(zip, err) && sort_names(zip, err) && ARRAY_PUSH(&source->archives, err, zip->range))
        return true;
    zip_close(zip);
    return false;
}

void zip_close(struct zip *zip)
{
    arena_free(&zip->arena);
}

const struct zip_entry *zip_find(const struct zip *zip, const char *name, size_t length)
{
    const struct zip_entry *key = &(struct zip_entry){.name = name, .name_length = length};
    const struct zip_entry **found = length <= UINT16_MAX ? bsearch(&key, zip->by_name, zip->count,
                                                                    sizeof(struct zip_entry *), compare_names)
                                                          : NULL;
    return found ? *found : NULL;
}

static bool require_readable(const struct zip_entry *entry, struct error *err)
{
    if (entry->flags & FLAG_ENCRYPTED)
        return fail(err, ERR_UNSUPPORTED, "it is encrypted; unpack the archive first");
    if (entry->method != METHOD_STORED && entry->method != METHOD_DEFLATED)
        return fail(err, ERR_UNSUPPORTED, "compression method %d is not read; repack it stored or deflated",
                    entry->method);
    if (entry->method == METHOD_STORED && entry->size != entry->packed_size)
        return fail(err, ERR_CORRUPT, "it claims %zu bytes but stores %zu", entry->size, entry->packed_size);
    if (entry->size / MAX_INFLATION > entry->packed_size)
        return fail(err, ERR_CORRUPT, "it claims to inflate %zu bytes to %zu, past the limit of %d to 1",
                    entry->packed_size, entry->size, MAX_INFLATION);
    return true;
}

static bool locate(const struct zip *zip, const struct zip_entry *entry, struct member *member,
                   struct error *err)
{
    const uint8_t *header =
        record_at(zip, entry->header_offset, LOCAL_BYTES + entry->name_length, LOCAL_MAGIC);
    if (!header || get_u16(header + 26) != entry->name_length ||
        memcmp(header + LOCAL_BYTES, entry->name, entry->name_length) != 0)
        return fail(err, ERR_CORRUPT, "its header at offset %zu is damaged", entry->header_offset);
    const uint64_t offset = entry->header_offset + LOCAL_BYTES + entry->name_length + get_u16(header + 28);
    if (!range_within(offset, entry->packed_size, zip->range.size))
        return fail(err, ERR_CORRUPT, "it passes the archive's end");
    *member = (struct member){zip->source, zip->range.offset + offset,      entry->packed_size, entry->size,
                              entry->crc,  entry->method == METHOD_DEFLATED};
    return true;
}

static bool fail_in_member(const struct zip_entry *entry, struct error *err)
{
    return fail_within(err, "zip member " QUOTED, entry->name);
}

bool zip_member(const struct zip *zip, const struct zip_entry *entry, struct member *member,
                struct error *err)
{
    return (require_readable(entry, err) && locate(zip, entry, member, err)) || fail_in_member(entry, err);
}

uint8_t *zip_load(const struct zip *zip, const struct zip_entry *entry, size_t limit, struct error *err)
{
    struct member member;
    if (!zip_member(zip, entry, &member, err))
        return NULL;
    uint8_t *bytes = member_load(&member, limit, err);
    if (!bytes)
        fail_in_member(entry, err);
    return bytes;
}

static bool verify_entry(void *context, size_t index, struct error *err)
{
    const struct zip *zip = context;
    const struct zip_entry *entry = &zip->entries[index];
    struct member member;
    return zip_member(zip, entry, &member, err) &&
           (member_verify(&member, err) || fail_in_member(entry, err));
}

static bool verify_archive(void *context, size_t index, struct error *err)
{
    struct source *source = context;
    struct zip zip = {.source = source, .range = source->archives.items[index]};
    const bool ok = read_entries(&zip, err) && parallel_for(zip.count, verify_entry, &zip, err);
    zip_close(&zip);
    return ok;
}

bool zip_verify(struct source *source, struct error *err)
{
    const bool ok = parallel_for(source->archives.count, verify_archive, source, err) ||
                    fail_within(err, "%s", source->path);
    return source_check(source, err) && ok;
}
