/* A recipe that someone typed. */
#pragma once

#include "views/recipes/layout.h"

/* The error names the recipe, the line and column, the file and the segment. */
bool add_recipe_file(struct recipes *recipes, const char *path, struct error *err);
