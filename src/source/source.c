#include "source/source.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <search.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/json.h"
#include "base/text.h"
#include "source/restart.h"

enum { SPARE_DESCRIPTORS = 128, FINGERPRINT_BYTES = 4096 };

/* Configs and recipes are at most a few MB. */
#define MAX_JSON_FILE (64 * MIB)

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct source *)a)->path, ((const struct source *)b)->path);
}

static bool descriptors_run_short(int newest)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)newest + SPARE_DESCRIPTORS > limit.rlim_cur;
}

static bool require_regular(const struct source *source, struct error *err)
{
    return S_ISREG(source->opened.st_mode) ||
           fail(err, ERR_IO, "%s: not a regular file; save it to a file first", source->path);
}

static bool open_and_map(struct source *source, struct error *err)
{
    /* Merely opening a device or a FIFO can act or block, so look first. */
    if (stat(source->path, &source->opened) != 0)
        return fail_errno(err, "%s", source->path);
    if (!require_regular(source, err))
        return false;
    source->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (source->fd < 0 || fstat(source->fd, &source->opened) != 0)
        return fail_errno(err, "%s", source->path);
    if (!require_regular(source, err))
        return false;
    if (!mapping_open(&source->map, source->fd, source->opened.st_size, err))
        return fail_within(err, "%s", source->path);
    if (descriptors_run_short(source->fd)) {
        close(source->fd);
        source->fd = -1;
    }
    return true;
}

static void close_source(struct source *source)
{
    restart_forget(source);
    free(source->archives.items);
    mapping_close(&source->map);
    if (source->fd >= 0)
        close(source->fd);
}

static bool add_source(struct sources *sources, struct source *source, struct error *err)
{
    if (sources->list.count == MAX_SOURCES)
        return fail(err, ERR_UNSUPPORTED, "%s: more files than the limit of %d", source->path, MAX_SOURCES);
    if (!open_and_map(source, err) || !ARRAY_PUSH(&sources->list, err, source)) {
        close_source(source);
        return false;
    }
    return tsearch(source, &sources->by_path, compare_paths) || fail_memory(err);
}

struct source *sources_find(const struct sources *sources, const char *path)
{
    struct source **known = tfind(&(struct source){.path = path}, &sources->by_path, compare_paths);
    return known ? *known : NULL;
}

struct source *sources_open(struct sources *sources, const char *path, struct error *err)
{
    struct source *source = sources_find(sources, path);
    if (source)
        return source;
    source = arena_allocate(sources->arena, 1, sizeof *source, err);
    if (!source || !(source->path = arena_copy(sources->arena, path, strlen(path), err)))
        return NULL;
    const char *slash = strrchr(source->path, '/');
    source->name = slash ? slash + 1 : source->path;
    source->fd = -1;
    return add_source(sources, source, err) ? source : NULL;
}

static bool stays_inside(const char *relative)
{
    return *relative && *relative != '/' && strcmp(relative, "..") != 0 && !starts_with(relative, "../") &&
           !strstr(relative, "/../") && !ends_with(relative, "/..");
}

struct source *sources_open_beside(struct sources *sources, const struct source *origin, const char *relative,
                                   struct error *err)
{
    char path[PATH_MAX];
    if (!stays_inside(relative))
        set_error(err, ERR_CORRUPT, "the path " QUOTED " does not stay in the checkpoint's folder", relative);
    else if (snprintf(path, sizeof path, "%.*s%s", (int)(origin->name - origin->path), origin->path,
                      relative) >= PATH_MAX)
        set_error(err, ERR_CORRUPT, "the path " QUOTED " is too long", relative);
    else
        return sources_open(sources, path, err);
    return NULL;
}

static void keep_node(void *node)
{
    (void)node;
}

void sources_close(struct sources *sources)
{
    tdestroy(sources->by_path, keep_node);
    for (size_t i = 0; i < sources->list.count; i++)
        close_source(sources->list.items[i]);
    free(sources->list.items);
}

/* Nix, reproducible images and zip give all files one time, at most a day into 1980. Two fine-tunes with
 * frozen outer layers would then look alike, so only this very file counts as the same. */
static uint64_t hash_age(const struct stat *status, uint64_t seed)
{
    enum { LAST_PLACEHOLDER_TIME = 315619200 };
    const uint64_t facts[] = {status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    const uint64_t this_file[] = {status->st_ino, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    seed = XXH3_64bits_withSeed(facts, sizeof facts, seed);
    return status->st_mtim.tv_sec > LAST_PLACEHOLDER_TIME
               ? seed
               : XXH3_64bits_withSeed(this_file, sizeof this_file, seed);
}

uint64_t sources_fingerprint(const struct sources *sources, uint64_t seed)
{
    for (size_t i = 0; i < sources->list.count; i++) {
        struct source *source = sources->list.items[i];
        const uint64_t size = source->map.size, end = min_u64(size, FINGERPRINT_BYTES);
        seed = XXH3_64bits_withSeed(&size, sizeof size, hash_age(&source->opened, seed));
        seed = XXH3_64bits_withSeed(mapping_bytes(&source->map, 0, end), end, seed);
        seed = XXH3_64bits_withSeed(mapping_bytes(&source->map, size - end, end), end, seed);
    }
    return seed;
}

static bool differs(const struct stat *now, const struct stat *opened)
{
    return now->st_size != opened->st_size || now->st_mtim.tv_sec != opened->st_mtim.tv_sec ||
           now->st_mtim.tv_nsec != opened->st_mtim.tv_nsec;
}

static bool has_changed(const struct source *source)
{
    struct stat now;
    if (source->fd >= 0)
        return fstat(source->fd, &now) != 0 || differs(&now, &source->opened);
    char path[PATH_MAX];
    /* After a fault the mapping no longer leads to the file, and its first name has to do. */
    const bool faulted = source->map.faulted;
    return (faulted || mapping_current_path(&source->map, path, sizeof path)) &&
           stat(faulted ? source->path : path, &now) == 0 && now.st_ino == source->opened.st_ino &&
           differs(&now, &source->opened);
}

bool source_check(struct source *source, struct error *err)
{
    if (source->changed || has_changed(source)) {
        source->changed = true;
        return fail(err, ERR_IO, "%s changed after it was opened; remount to read the new one", source->path);
    }
    return !source->map.faulted ||
           fail(err, ERR_IO, "%s: input/output error; check its storage, then remount", source->path);
}

json_t *source_json(struct source *source, size_t flags, struct error *err)
{
    json_t *value = NULL;
    if (source->map.size > MAX_JSON_FILE)
        set_error(err, ERR_UNSUPPORTED, "larger than the limit of %zu MiB for a JSON file",
                  MAX_JSON_FILE / MIB);
    else
        value = parse_json((const char *)source->map.data, source->map.size, flags, err);
    if (!value)
        prefix_error(err, "%s", source->path);
    return value;
}

char *folder_of(struct arena *arena, const char *path, struct error *err)
{
    char *copy = arena_copy(arena, path, strlen(path), err);
    return copy ? dirname(copy) : NULL;
}
