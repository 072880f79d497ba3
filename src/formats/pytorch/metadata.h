/* Turns all in a pickle that is not a tensor into JSON, nested as it is there. */
#pragma once

#include "formats/pytorch/contents.h"

/* Under `name`; if that is NULL, a dict's items go to the top and anything else under "value". */
bool add_metadata(struct contents *contents, const struct value *name, struct error *err);
