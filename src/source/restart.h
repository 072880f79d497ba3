/* The process's restart points: a fixed number of paused inflaters, spread over the members in use. */
#pragma once

#include "source/inflater.h"

/* The position of the member's last point at or before `wanted`, or zero. */
uint64_t restart_nearest(const struct member *member, uint64_t wanted);
/* The caller's own inflater at that point. */
struct inflater *restart_resume(const struct member *member, uint64_t wanted, uint64_t *position,
                                struct error *err);
/* Keeps a copy of an inflater that is at `position`, in place of the least useful point. */
bool restart_record(const struct member *member, uint64_t position, struct inflater *inflater,
                    struct error *err);
/* Due before the source's address can be reused. */
void restart_forget(const struct source *source);
