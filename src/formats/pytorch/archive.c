#include "formats/pytorch/archive.h"

#include <limits.h>

#include "base/text.h"
#include "formats/pytorch/script.h"
#include "tensor/stored.h"
#include "tensor/zipped.h"

#define PICKLE_NAME "data.pkl"

/* A larger pickle is mostly arrays that are never read, so it is neither inflated nor verified. */
#define MAX_LOADED_BYTES (256 * MIB)
enum { BYTES_PER_STEP = 8 };

/* torch writes data.pkl first, but a zip tool may have put any of the others there. */
bool probe_archive(const uint8_t *head, size_t length)
{
    static const char *const signs[] = {
        PICKLE_NAME,  "/data/",         "/.data/",          "/code/__torch__",
        "/byteorder", "/constants.pkl", "/.format_version", "/.storage_alignment"};
    const char *name;
    size_t name_length;
    if (!zip_probe(head, length, &name, &name_length))
        return false;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(head, length, signs[i], strlen(signs[i])))
            return true;
    return (const uint8_t *)name + name_length == head + length;
}

/* `rest` has at most NAME_MAX bytes. */
static const struct zip_entry *find_record(const struct archive *archive, const char *start, const char *rest,
                                           size_t rest_length)
{
    char name[PATH_MAX + 2 * NAME_MAX];
    const char *end =
        mempcpy(stpcpy(mempcpy(name, archive->folder, archive->folder_length), start), rest, rest_length);
    return zip_find(&archive->zip, name, end - name);
}

static const struct tensor *open_storage(struct contents *contents, const struct value *key, enum dtype dtype,
                                         struct error *err)
{
    const struct archive *archive = (struct archive *)contents;
    const struct zip_entry *entry = find_record(archive, archive->storage_folder, key->text, key->count);
    struct member member;
    if (!entry)
        set_error(err, ERR_CORRUPT, "its storage '%s%.*s' is missing from the archive",
                  archive->storage_folder, (int)key->count, key->text);
    if (!entry || !zip_member(&archive->zip, entry, &member, err))
        return NULL;
    struct arena *arena = contents->scan->sources->arena;
    const struct shape shape = flat_shape(dtype, member.size);
    const struct tensor *flat = tensor_zipped(arena, &member, 0, dtype, &shape, err);
    return flat && archive->big_endian ? tensor_byte_swapped(arena, flat, err) : flat;
}

/* The folder has the name that the file had when it was saved. */
static const struct zip_entry *find_pickle(struct archive *archive)
{
    const struct zip_entry *found = NULL;
    for (size_t i = 0; i < archive->zip.count; i++) {
        const struct zip_entry *entry = &archive->zip.entries[i];
        if ((ends_with(entry->name, "/" PICKLE_NAME) || strcmp(entry->name, PICKLE_NAME) == 0) &&
            entry->name_length < (found ? found->name_length : PATH_MAX))
            found = entry;
    }
    if (found) {
        archive->folder = found->name;
        archive->folder_length = strlen(found->name) - strlen(PICKLE_NAME);
    }
    return found;
}

static bool read_byte_order(struct archive *archive, struct error *err)
{
    const struct zip_entry *entry = find_record(archive, "byteorder", "", 0);
    if (!entry)
        return true;
    char *order = (char *)zip_load(&archive->zip, entry, KIB, err);
    if (!order)
        return false;
    archive->big_endian = strcmp(order, "big") == 0;
    const bool known = archive->big_endian || strcmp(order, "little") == 0 ||
                       fail(err, ERR_CORRUPT, "the byte order " QUOTED " is unknown", order);
    free(order);
    return known;
}

/* Reading it where it lies leaves the budget of memory to its values. */
static const uint8_t *stored_pickle(const struct member *member, struct error *err)
{
    const bool ok =
        member->size > MAX_LOADED_BYTES || member_verify(member, err) || fail_within(err, "the pickle");
    return ok ? member->source->map.data + member->offset : NULL;
}

static const uint8_t *inflated_pickle(struct archive *archive, const struct zip_entry *entry,
                                      struct error *err)
{
    uint8_t *bytes = zip_load(&archive->zip, entry, MAX_LOADED_BYTES, err);
    return bytes && pickles_adopt(&archive->contents.pickles, bytes, entry->size, err) ? bytes : NULL;
}

static bool read_pickle(struct archive *archive, const struct zip_entry *entry, struct error *err)
{
    struct pickles *pickles = &archive->contents.pickles;
    struct member member;
    if (!zip_member(&archive->zip, entry, &member, err) ||
        !spend_steps(pickles->budget, min_u64(member.size, MAX_LOADED_BYTES) / BYTES_PER_STEP, err))
        return false;
    struct cursor cursor = {member.deflated ? inflated_pickle(archive, entry, err)
                                            : stored_pickle(&member, err),
                            .size = member.size};
    return cursor.data && (archive->contents.root = pickle_read(pickles, &cursor, err));
}

static bool read_archive(struct archive *archive, struct error *err)
{
    const struct zip_entry *pickle = find_pickle(archive);
    if (!pickle)
        return fail(err, ERR_CORRUPT,
                    "the zip archive has no " PICKLE_NAME
                    ", so torch.save() did not write it; if it holds a checkpoint, unpack it");
    return spend_steps(archive->contents.pickles.budget, STEPS_PER_LOOKUP / 2 * archive->zip.count, err) &&
           read_byte_order(archive, err) && read_pickle(archive, pickle, err);
}

bool archive_open(struct archive *archive, struct scan *scan, struct source_range range,
                  struct budget *budget, struct error *err)
{
    *archive = (struct archive){.contents = {scan, {.budget = budget}, .open_storage = open_storage},
                                .storage_folder = "data/"};
    if (!zip_open(&archive->zip, scan->source, range.offset, range.size, err))
        return false;
    if (read_archive(archive, err))
        return true;
    archive_close(archive);
    return false;
}

void archive_close(struct archive *archive)
{
    json_decref(archive->contents.script_classes);
    pickles_free(&archive->contents.pickles);
    zip_close(&archive->zip);
}

/* Freezing a TorchScript module turns all its weights into constants, which its code calls CONSTANTS.c0... */
static bool publish_constants(struct archive *archive, const struct zip_entry *entry, struct error *err)
{
    static const char name[] = "CONSTANTS";
    archive->storage_folder = "constants/";
    return read_pickle(archive, entry, err) &&
           (!list_item(archive->contents.root, 0) ||
            contents_publish(&archive->contents,
                             &(struct value){VALUE_STRING, .count = strlen(name), .text = name}, err));
}

static bool publish_script(struct archive *archive, const struct zip_entry *constants, struct error *err)
{
    struct contents *contents = &archive->contents;
    const size_t before = contents->scan->catalog->entries.count;
    contents->script_classes =
        read_script_classes(&archive->zip, archive->folder_length, contents->pickles.budget, err);
    return contents->script_classes && contents_publish(contents, NULL, err) &&
           (contents->scan->catalog->entries.count > before || publish_constants(archive, constants, err));
}

bool scan_archive(struct scan *scan, struct error *err)
{
    struct budget budget = {0};
    struct archive archive;
    if (!archive_open(&archive, scan, (struct source_range){0, scan->source->map.size}, &budget, err))
        return false;
    const struct zip_entry *constants = find_record(&archive, "constants.pkl", "", 0);
    const bool ok =
        constants ? publish_script(&archive, constants, err) : contents_publish(&archive.contents, NULL, err);
    archive_close(&archive);
    return ok;
}
