/* Two catalogs, tensor by tensor. A decoded weight stands for its parts. */
#pragma once

#include "analysis/compare.h"
#include "tensor/catalog.h"

/* In the order of the report. */
enum verdict { CHANGED, RESHAPED, ONLY_IN_A, ONLY_IN_B, DAMAGED, SAME, VERDICTS };

struct pair {
    const struct entry *a, *b; /* one may be NULL */
    enum verdict verdict;
    struct comparison comparison; /* if CHANGED or SAME */
    char *damage;                 /* if DAMAGED */
};

struct diff {
    const struct catalog *a, *b;
    ARRAY_OF(struct pair) pairs;
    uint64_t bytes; /* that diff_compare() reads */
    size_t counts[VERDICTS];
};

/* Pairs the tensors by name, and reads nothing. The diff is to be freed whether or not this succeeds. */
bool diff_match(const struct catalog *a, const struct catalog *b, struct diff *out, struct error *err);
/* Settles the verdicts, and sorts the pairs by verdict and then worst first. */
bool diff_compare(struct diff *diff, struct tolerance tolerance, const struct meter *meter,
                  struct error *err);
/* False too if a tensor was skipped, since nothing is known of it. */
bool diff_is_empty(const struct diff *diff);
void diff_free(struct diff *diff);
