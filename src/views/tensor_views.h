/* The views that show one tensor as more than its bare elements. Each is a row of view.c. */
#pragma once

#include "views/view.h"

typedef bool view_open_fn(const struct view *view, const struct entry *entry, struct file *out,
                          struct error *err);

view_open_fn open_npy, open_text, open_stats, open_image;
