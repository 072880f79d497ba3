/* Likeness is Dice's coefficient over pairs of adjacent letters, with each end as a letter. Unlike edit
 * distance it forgives a missing prefix, and is quick enough for a million names. */
#include "views/recipes/nearest.h"

#include <ctype.h>
#include <string.h>

static size_t pair_at(const char *text, size_t i)
{
    return ((i ? tolower((uint8_t)text[i - 1]) : 0) * 37 + tolower((uint8_t)text[i])) % PAIR_BUCKETS;
}

struct nearest nearest_to(const char *wanted)
{
    struct nearest nearest = {.length = strlen(wanted)};
    for (size_t i = 0; i <= nearest.length; i++)
        nearest.pairs[pair_at(wanted, i)]++;
    return nearest;
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    uint8_t unmatched[PAIR_BUCKETS];
    memcpy(unmatched, nearest->pairs, sizeof unmatched);
    const size_t length = strlen(name);
    size_t shared = 0;
    for (size_t i = 0; i <= length; i++) {
        uint8_t *left = &unmatched[pair_at(name, i)];
        shared += *left > 0;
        *left -= *left > 0;
    }
    const double likeness = (double)shared / (double)(length + nearest->length + 2);
    for (size_t place = 0; place < NEAREST_COUNT; place++) {
        if (!nearest->best[place].name || likeness > nearest->best[place].likeness) {
            memmove(nearest->best + place + 1, nearest->best + place,
                    (NEAREST_COUNT - 1 - place) * sizeof *nearest->best);
            nearest->best[place].name = name;
            nearest->best[place].likeness = likeness;
            return;
        }
    }
}

struct name_list nearest_names(const struct nearest *nearest)
{
    struct name_list names = {0};
    for (size_t place = 0; place < NEAREST_COUNT && nearest->best[place].name; place++)
        name_list_add(&names, nearest->best[place].name, strlen(nearest->best[place].name));
    return names;
}
