/* The checkpoint files that loading a folder passed over, such as optimizer.pt. */
#pragma once

#include "checkpoint/checkpoint.h"

struct unread {
    struct arena arena;
    ARRAY_OF(const char *) paths; /* from the folder; a subfolder that cannot be listed ends in "/" */
};

/* Looks in the folder and its subfolders, and no deeper, as loading does. Finds nothing for a checkpoint that
 * was named by a file. The list is to be freed whether or not this succeeds. */
bool unread_find(const struct checkpoint *checkpoint, struct unread *out, struct error *err);
void unread_free(struct unread *unread);
