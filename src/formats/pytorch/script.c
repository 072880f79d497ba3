#include "formats/pytorch/script.h"

#include "base/text.h"
#include "tensor/catalog.h"

#define CODE_FOLDER "code/"
#define CODE_SUFFIX ".py"

enum { MAX_CODE_BYTES = 64 * MIB, CLASS_BYTES = 400, NAME_BYTES = 100 };

struct reading {
    json_t *classes;
    json_t *names; /* of the class being read, or NULL outside a module class */
    struct budget *budget;
    struct error *err;
};

/* The file code/a/b.py defines the classes a.b.NAME. */
static bool begin_class(struct reading *r, const char *file, const char *name, size_t length)
{
    char full[MAX_NAME_BYTES];
    const size_t stem = strlen(file) - strlen(CODE_SUFFIX) + 1;
    r->names = NULL;
    if (!starts_with(name + length, "(Module)") || stem + length > sizeof full)
        return true;
    memcpy(mempcpy(full, file, stem), name, length);
    for (char *slash = full; (slash = memchr(slash, '/', full + stem - slash));)
        *slash = '.';
    return spend_bytes(r->budget, CLASS_BYTES + stem + length, r->err) &&
           (json_object_setn_new_nocheck(r->classes, full, stem + length, r->names = json_object()) == 0 ||
            fail_memory(r->err));
}

/*   __parameters__ = ["weight", "bias", ] */
static bool add_names(const struct reading *r, const char *line)
{
    for (const char *open, *close; (open = strchr(line, '"')) && (close = strchr(++open, '"'));
         line = close + 1) {
        if (!spend_bytes(r->budget, NAME_BYTES + (close - open), r->err) ||
            !spend_steps(r->budget, STEPS_PER_LOOKUP, r->err))
            return false;
        if (json_object_setn_new_nocheck(r->names, open, close - open, json_true()) != 0)
            return fail_memory(r->err);
    }
    return true;
}

static bool read_code(struct reading *r, const char *file, char *code)
{
    bool ok = true;
    r->names = NULL;
    for (const char *line; ok && (line = strsep(&code, "\n"));) {
        if (starts_with(line, "class ")) {
            line += strlen("class ");
            ok = begin_class(r, file, line, strcspn(line, "("));
        } else if (r->names &&
                   (starts_with(line, "  __parameters__ = ") || starts_with(line, "  __buffers__ = "))) {
            ok = add_names(r, line);
        }
    }
    return ok;
}

static bool read_file(struct reading *r, const struct zip *zip, const struct zip_entry *entry,
                      const char *file)
{
    char *code = (char *)zip_load(zip, entry, MAX_CODE_BYTES, r->err);
    const bool ok = code && spend_steps(r->budget, entry->size + KIB, r->err) && read_code(r, file, code);
    free(code);
    return ok;
}

json_t *read_script_classes(const struct zip *zip, size_t folder_length, struct budget *budget,
                            struct error *err)
{
    struct reading r = {json_object(), .budget = budget, .err = err};
    bool ok = r.classes || fail_memory(err);
    for (const struct zip_entry *entry = zip->entries; ok && entry < zip->entries + zip->count; entry++) {
        const char *name = entry->name + min_u64(folder_length, entry->name_length);
        if (starts_with(name, CODE_FOLDER) && ends_with(name, CODE_SUFFIX))
            ok = read_file(&r, zip, entry, name + strlen(CODE_FOLDER));
    }
    if (ok)
        return r.classes;
    json_decref(r.classes);
    return NULL;
}
