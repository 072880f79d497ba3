/* Reads all of a checkpoint, for values that are not finite and for damage. */
#pragma once

#include "analysis/statistics.h"
#include "analysis/unread.h"

struct finding {
    struct survey survey; /* zeros if damaged */
    char *damage;         /* or NULL */
};

struct audit {
    const struct checkpoint *checkpoint;
    struct finding *findings; /* one for each entry of the catalog */
    char **file_damage;       /* one for each source, or NULL in its place */
    struct unread unread;
    /* How many tensors have each. */
    size_t with_nan, with_inf, with_f16_overflow, damaged;
    size_t damaged_files;
};

/* What audit_run() tells its meter in all. */
uint64_t audit_bytes(const struct checkpoint *checkpoint);

/* Damage is a finding. The audit is to be freed whether or not this succeeds. */
bool audit_run(const struct checkpoint *checkpoint, const struct meter *meter, struct audit *out,
               struct error *err);
void audit_free(struct audit *audit);

/* Values that f16 cannot hold are sound in the checkpoint's own dtype, so they do not count against it. */
bool audit_passed(const struct audit *audit);
