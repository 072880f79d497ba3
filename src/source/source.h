/* The files that a checkpoint is read from. Each stays mapped, so it outlives its name. */
#pragma once

#include <jansson.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "source/mapping.h"

/* Below Linux's default limit of 65,530 mappings a process. */
enum { MAX_SOURCES = 60000 };

struct source_range {
    uint64_t offset, size;
};

struct source {
    const char *path; /* as it was opened: messages name it so, and its neighbours are found from it */
    const char *name; /* the last part of that */
    struct mapping map;
    struct stat opened;
    int fd; /* -1 once descriptors run short */
    atomic_bool changed;
    bool is_setting; /* such as a recipe: its permissions say nothing of who may read the weights */
    ARRAY_OF(struct source_range) archives; /* the zip archives that were opened in it */
};

struct sources {
    struct arena *arena;
    ARRAY_OF(struct source *) list;
    void *by_path;
};

/* Opens a regular file, once however often it is asked for. The error names the file. */
struct source *sources_open(struct sources *sources, const char *path, struct error *err);
/* Opens a path that `origin` holds, which must not lead out of origin's folder. */
struct source *sources_open_beside(struct sources *sources, const struct source *origin, const char *relative,
                                   struct error *err);
/* NULL unless that path was opened. */
struct source *sources_find(const struct sources *sources, const char *path);
void sources_close(struct sources *sources);

/* Equal for equal copies of the same files, and from their sizes, times and both ends alone. */
uint64_t sources_fingerprint(const struct sources *sources, uint64_t seed);

/* Due after bytes are used and before the result is given out: it fails if they may not be those of the
 * opening. */
bool source_check(struct source *source, struct error *err);

/* The whole file, by parse_json(). The error names the file. */
json_t *source_json(struct source *source, size_t flags, struct error *err);

/* The folder part of a path, or ".". */
char *folder_of(struct arena *arena, const char *path, struct error *err);
