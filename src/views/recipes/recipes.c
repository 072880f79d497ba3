#include "views/recipes/recipes.h"

#include <unistd.h>
#include <xxhash.h>

#include "views/recipes/preset.h"
#include "views/recipes/recipe_file.h"

static const struct {
    const char *name;
    preset_fn *add;
} presets[] = {{"llama2c", add_llama2c}, {"llmc", add_llmc}};

static bool add_recipe(struct recipes *recipes, const char *name, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        if (strcasecmp(name, presets[i].name) == 0) {
            recipes->digest = XXH3_64bits_withSeed(presets[i].name, strlen(name), recipes->digest);
            return run_preset(recipes, presets[i].add, err) ||
                   fail_within(err, "%s: recipe=%s", recipes->checkpoint->path, name);
        }
    }
    if (!strchr(name, '/') && access(name, F_OK) != 0)
        return fail(err, ERR_USAGE, "recipe=%s: no such file, and the presets are llama2c and llmc", name);
    return add_recipe_file(recipes, name, err);
}

bool add_recipes(struct documents *documents, struct checkpoint *checkpoint, const char *const *names,
                 size_t count, uint64_t *digest, struct error *err)
{
    struct recipes recipes = {documents, .checkpoint = checkpoint};
    for (size_t i = 0; i < count; i++)
        if (!add_recipe(&recipes, names[i], err))
            return false;
    *digest = recipes.digest;
    return count || documents_add_absence(documents, "recipes",
                                          "no recipe was given; add -o recipe=FILE, llama2c or llmc", err);
}
