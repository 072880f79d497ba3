/* Reads pickles of protocols 2 to 5. Nothing that a pickle names is ever looked up or called. */
#pragma once

#include "base/cursor.h"
#include "formats/pytorch/value.h"

/* Owns the values of one or more pickles. Start from {.budget = ...}. */
struct pickles {
    struct budget *budget;
    struct arena arena;
    uint64_t arena_bytes;
    uint64_t pickled_bytes;
    ARRAY_OF(struct value *) references; /* each VALUE_PERSISTENT */
};

/* Reads the pickle at the cursor, whose bytes must outlive the values. */
struct value *pickle_read(struct pickles *pickles, struct cursor *cursor, struct error *err);

/* Memory that lives as long as the values and counts against the budget. */
void *pickles_allocate(struct pickles *pickles, uint64_t bytes, struct error *err);
/* Takes over a block from allocate() in the same way. */
bool pickles_adopt(struct pickles *pickles, void *block, uint64_t bytes, struct error *err);
void pickles_free(struct pickles *pickles);
