#include "source/restart.h"

#include <math.h>
#include <pthread.h>

/* The newest points are where passes now stand, so they are never the ones to go. */
enum { MAX_POINTS = 192, PROTECTED_POINTS = 32 };

struct point {
    struct member member;
    uint64_t position;
    uint64_t made, member_used; /* by the clock */
    struct inflater *inflater;
};

static struct {
    pthread_mutex_t lock;
    struct point items[MAX_POINTS]; /* each member's together, by position */
    size_t count;
    uint64_t clock; /* counts the points recorded */
} points = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool belongs(size_t index, const struct member *member)
{
    if (index >= points.count)
        return false;
    const struct member *own = &points.items[index].member;
    return own->source == member->source && own->offset == member->offset && own->size == member->size &&
           own->packed_size == member->packed_size && own->crc == member->crc;
}

/* Where a point just after `position` would go. Marks the member as used. */
static size_t place_after(const struct member *member, uint64_t position)
{
    size_t place = 0;
    while (place < points.count && !belongs(place, member))
        place++;
    for (size_t i = place; belongs(i, member); i++) {
        points.items[i].member_used = points.clock;
        place += points.items[i].position <= position;
    }
    return place;
}

static struct point *point_before(size_t place, const struct member *member)
{
    return place && belongs(place - 1, member) ? &points.items[place - 1] : NULL;
}

/* The gap that the point's loss would leave, which counts for less the longer its member lies unused. */
static double worth(size_t index)
{
    const struct point *point = &points.items[index], *previous = point_before(index, &point->member);
    if (points.clock - point->made < PROTECTED_POINTS)
        return INFINITY;
    const uint64_t next = belongs(index + 1, &point->member) ? point[1].position : point->member.size;
    return (double)(next - (previous ? previous->position : 0)) /
           (double)(points.clock - point->member_used + MAX_POINTS);
}

static void drop(size_t index)
{
    struct point *point = &points.items[index];
    inflater_free(point->inflater);
    memmove(point, point + 1, (--points.count - index) * sizeof *point);
}

static void drop_least_worth(void)
{
    size_t least = 0;
    double lowest = INFINITY;
    for (size_t i = 0; i < points.count; i++) {
        const double value = worth(i);
        if (value < lowest) {
            lowest = value;
            least = i;
        }
    }
    drop(least);
}

uint64_t restart_nearest(const struct member *member, uint64_t wanted)
{
    pthread_mutex_lock(&points.lock);
    const struct point *point = point_before(place_after(member, wanted), member);
    const uint64_t position = point ? point->position : 0;
    pthread_mutex_unlock(&points.lock);
    return position;
}

struct inflater *restart_resume(const struct member *member, uint64_t wanted, uint64_t *position,
                                struct error *err)
{
    pthread_mutex_lock(&points.lock);
    const struct point *point = point_before(place_after(member, wanted), member);
    struct inflater *inflater = point ? inflater_copy(point->inflater, err) : inflater_new(member, err);
    *position = point ? point->position : 0;
    pthread_mutex_unlock(&points.lock);
    return inflater;
}

bool restart_record(const struct member *member, uint64_t position, struct inflater *inflater,
                    struct error *err)
{
    struct inflater *copy = inflater_copy(inflater, err);
    if (!copy)
        return false;
    pthread_mutex_lock(&points.lock);
    size_t place = place_after(member, position);
    const struct point *previous = point_before(place, member);
    if (previous && previous->position == position)
        drop(--place);
    struct point *point = &points.items[place];
    memmove(point + 1, point, (points.count++ - place) * sizeof *point);
    points.clock++;
    *point = (struct point){*member, position, points.clock, points.clock, copy};
    if (points.count == MAX_POINTS)
        drop_least_worth();
    pthread_mutex_unlock(&points.lock);
    return true;
}

void restart_forget(const struct source *source)
{
    pthread_mutex_lock(&points.lock);
    for (size_t i = points.count; i-- > 0;)
        if (points.items[i].member.source == source)
            drop(i);
    pthread_mutex_unlock(&points.lock);
}
