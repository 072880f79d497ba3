/* The files of the tree that are not one tensor's: indexes, whole models, recipes. */
#pragma once

#include "views/segments.h"

struct document {
    const char *path; /* from the root; its folders come into being with it */
    /* Gives the exact size without reading tensor data. Called for every stat, from many threads. */
    bool (*open)(void *subject, struct file *out, struct error *err);
    void *subject;
};

/* Why a file or folder that users may look for is not there. */
struct absence {
    const char *path, *reason;
};

/* Paths and reasons are not copied: they are literals, or in the arena. */
struct documents {
    struct arena *arena;
    ARRAY_OF(struct document) present;
    ARRAY_OF(struct absence) absent;
};

/* Each takes a NULL path for one that could not be allocated. */
bool documents_add(struct documents *documents, struct document document, struct error *err);
bool documents_add_file(struct documents *documents, const char *path, struct file file, struct error *err);
bool documents_add_segments(struct documents *documents, const char *path, emit_fn *emit, const void *subject,
                            size_t items, struct error *err);
bool documents_add_absence(struct documents *documents, const char *path, const char *reason,
                           struct error *err);

void documents_free(struct documents *documents);
