/* A view is a folder with at most one file for each tensor. */
#pragma once

#include "tensor/catalog.h"
#include "views/file.h"

struct view {
    const char *folder;
    const char *extension; /* "" for the views that hold bare elements */
    /* Reads no tensor data and is quick: listings call it for every entry. ERR_ABSENT says why there is no
     * file. */
    bool (*open)(const struct view *view, const struct entry *entry, struct file *out, struct error *err);
    enum dtype dtype;
    enum entry_flags shows;
};

/* Those of bare elements are repeated under fused/ and transposed/. */
extern const struct view views[];
extern const size_t view_count;

bool view_open(const struct view *view, const struct entry *entry, struct file *out, struct error *err);
