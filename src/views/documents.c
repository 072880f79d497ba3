#include "views/documents.h"

bool documents_add(struct documents *documents, struct document document, struct error *err)
{
    return document.path && document.subject && ARRAY_PUSH(&documents->present, err, document);
}

static bool open_ready_file(void *subject, struct file *out, struct error *err)
{
    (void)err;
    *out = *(const struct file *)subject;
    return true;
}

bool documents_add_file(struct documents *documents, const char *path, struct file file, struct error *err)
{
    return documents_add(
        documents,
        (struct document){path, open_ready_file, arena_copy(documents->arena, &file, sizeof file, err)}, err);
}

bool documents_add_segments(struct documents *documents, const char *path, emit_fn *emit, const void *subject,
                            size_t items, struct error *err)
{
    return documents_add(documents,
                         (struct document){path, segment_list_open,
                                           segment_list_new(documents->arena, emit, subject, items, err)},
                         err);
}

bool documents_add_absence(struct documents *documents, const char *path, const char *reason,
                           struct error *err)
{
    return path && reason && ARRAY_PUSH(&documents->absent, err, (struct absence){path, reason});
}

void documents_free(struct documents *documents)
{
    free(documents->present.items);
    free(documents->absent.items);
}
