#include "checkpoint/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/text.h"

/* A file's demerit is the sum of these, the gravest first. */
enum {
    LEFTOVER = 1 << 12,
    OTHER_THAN_ASKED = 1 << 11, /* not the variant that the user named */
    DAMAGED = 1 << 10,
    VARIANT = 1 << 9,
    PER_PREFERENCE = 1 << 4,
    NOT_INDEX = 1 << 3, /* below this, the place among the usual stems */
};

static const char *const usual_stems[] = {"model", "pytorch_model", "diffusion_pytorch_model", "",
                                          "adapter_model"};
static const char *const leftovers[] = {"training_args.*", "optimizer[._]*", "scheduler[._]*",
                                        "rng_state*",      "random_states*", "scaler.*",
                                        "sampler[._]*",    "*.distcp",       NULL};
static const char *const weight_names[] = {"*.safetensors", "*.bin",  "*.pt",  "*.pth", "*.ckpt",
                                           "*.gguf",        "*.onnx", "*.npz", "*.npy", NULL};
static const char *const index_names[] = {"*.index.json", "*.index.*.json", NULL};

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

/* The empty stem is that of ".metadata", which heads a distributed checkpoint. A number after the stem, as in
 * model.2000.pt, makes it another name. */
static unsigned stem_place(const char *name)
{
    const size_t length = strcspn(name, ".");
    unsigned place = name[length] && isdigit((uint8_t)name[length + 1]) ? COUNT_OF(usual_stems) : 0;
    while (place < COUNT_OF(usual_stems) &&
           !(strlen(usual_stems[place]) == length && strncasecmp(name, usual_stems[place], length) == 0))
        place++;
    return place;
}

/* model.fp16.safetensors and model.safetensors.index.fp16.json have one part more than the plain names. */
static bool is_some_variant(const struct candidate *file)
{
    size_t dots = 0;
    for (const char *c = file->family; *c; c++)
        dots += *c == '.';
    return stem_place(file->family) < COUNT_OF(usual_stems) && dots > (file->is_index ? 3 : 1);
}

/* ONNX exports spell it model_fp16.onnx, and GGUF files Name-Q4_K_M.gguf. */
static bool is_variant(const char *family, const char *variant)
{
    for (const char *at = family + 1; (at = strcasestr(at, variant)); at++)
        if (strchr("._-", at[-1]) && at[strlen(variant)] == '.')
            return true;
    return false;
}

static unsigned demerit_of(const struct candidate *file, const char *variant)
{
    const bool asked = variant && is_variant(file->family, variant);
    const unsigned preference = file->format                             ? file->format->preference
                                : strcasestr(file->name, ".safetensors") ? PREFER_SAFETENSORS
                                                                         : PREFER_PYTORCH;
    const bool per_tensor = file->format && file->format->grouping == FILE_PER_TENSOR;
    if (per_tensor)
        return OTHER_THAN_ASKED + VARIANT + preference * PER_PREFERENCE + COUNT_OF(usual_stems);
    /* No name marks one GGUF out among several. */
    const unsigned by_name = preference == PREFER_GGUF
                                 ? COUNT_OF(usual_stems)
                                 : is_some_variant(file) * VARIANT + stem_place(file->family);
    return matches_any(file->name, leftovers) * LEFTOVER + !asked * OTHER_THAN_ASKED +
           (!file->format && !file->is_index) * DAMAGED + preference * PER_PREFERENCE +
           !file->is_index * NOT_INDEX + by_name;
}

static bool split_family(struct arena *arena, struct candidate *file, struct error *err)
{
    const struct shard_mark mark = find_shard_mark(file->name);
    file->shard_count = mark.count;
    file->family =
        mark.start ? arena_printf(arena, err, "%.*s%s", (int)(mark.start - file->name), file->name, mark.end)
                   : file->name;
    return file->family;
}

/* A file that cannot be read has no format; if it is then chosen, opening it tells the user why. */
static const struct format *probe_file(int folder_fd, const char *name)
{
    uint8_t head[PROBE_BYTES];
    const int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    const ssize_t length = read(fd, head, sizeof head);
    close(fd);
    return length > 0 ? format_probe(head, length) : NULL;
}

static bool add_item(struct folder *folder, struct arena *arena, int fd, const char *name,
                     const char *variant, struct error *err)
{
    struct stat status;
    const bool exists = fstatat(fd, name, &status, 0) == 0;
    struct candidate file = {.name = arena_copy(arena, name, strlen(name), err),
                             .is_index = matches_any(name, index_names)};
    if (!file.name)
        return false;
    if (exists && S_ISDIR(status.st_mode))
        return ARRAY_PUSH(&folder->subfolders, err, file.name);
    folder->has_model_index |= strcmp(name, "model_index.json") == 0;
    file.format = exists && S_ISREG(status.st_mode) && !file.is_index ? probe_file(fd, name) : NULL;
    if (!file.format && !file.is_index && !matches_any(name, weight_names))
        return true;
    if (!split_family(arena, &file, err))
        return false;
    file.demerit = demerit_of(&file, variant);
    folder->has_weights |= file.demerit < LEFTOVER;
    folder->has_variant |= file.demerit < OTHER_THAN_ASKED;
    return ARRAY_PUSH(&folder->candidates, err, file);
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int is_listed(const struct dirent *item)
{
    return item->d_name[0] == '.' ? strcmp(item->d_name, ".metadata") == 0
                                  : strcmp(item->d_name, "lost+found") != 0;
}

bool folder_list(struct folder *folder, struct arena *arena, const char *path, const char *variant,
                 struct error *err)
{
    *folder = (struct folder){.path = path};
    struct dirent **items = NULL;
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int count = fd < 0 ? -1 : scandirat(fd, ".", &items, is_listed, versionsort);
    bool ok = count >= 0 || fail_errno(err, "%s", path);
    for (int i = 0; i < count; i++) {
        ok = ok && add_item(folder, arena, fd, items[i]->d_name, variant, err);
        free(items[i]);
    }
    free(items);
    if (fd >= 0)
        close(fd);
    return ok;
}

/* X.fp16.safetensors beside X.safetensors, whatever X is; but v1.5.safetensors is no variant of v1. */
static bool is_variant_of(const struct candidate *file, const struct candidate *plain)
{
    const char *extension = strrchr(plain->family, '.');
    return extension && strlen(file->family) > strlen(plain->family) && ends_with(file->family, extension) &&
           strncmp(file->family, plain->family, extension - plain->family + 1) == 0 &&
           !isdigit((uint8_t)file->family[extension - plain->family + 1]) &&
           !ends_with_any_case(extension, ".gguf");
}

static bool belongs_with(const struct candidate *file, const struct candidate *best)
{
    if (best->format && best->format->grouping == FILE_PER_TENSOR)
        return file->format == best->format || (!file->format && ends_with_any_case(file->name, ".npy"));
    return file == best || (best->shard_count && file->shard_count == best->shard_count &&
                            strcmp(file->family, best->family) == 0);
}

static struct candidate *best_candidate(const struct folder *folder)
{
    struct candidate *best = folder->candidates.items;
    for (struct candidate *file = best; file < folder->candidates.items + folder->candidates.count; file++)
        if (file->demerit < best->demerit || (file->demerit == best->demerit && is_variant_of(best, file)))
            best = file;
    return best;
}

static bool has_usual_name(const struct candidate *file)
{
    return file->demerit % NOT_INDEX < COUNT_OF(usual_stems);
}

/* model.fp16.safetensors gives way to the plain model, and not to whatever else lies beside it. */
static void promote_lone_variants(struct folder *folder)
{
    struct candidate *files = folder->candidates.items;
    for (size_t i = 0; i < folder->candidates.count; i++)
        if (has_usual_name(&files[i]) && !(files[i].demerit & (LEFTOVER | DAMAGED | VARIANT)))
            return;
    for (size_t i = 0; i < folder->candidates.count; i++)
        if (has_usual_name(&files[i]) && is_some_variant(&files[i]))
            files[i].demerit &= ~VARIANT;
}

/* Arrays beside a model do not stand in for it when it is damaged. */
static void demote_stray_arrays(struct folder *folder)
{
    struct candidate *files = folder->candidates.items;
    bool has_model = false;
    for (size_t i = 0; i < folder->candidates.count; i++)
        has_model |= has_usual_name(&files[i]) && files[i].demerit & DAMAGED &&
                     !ends_with_any_case(files[i].name, ".npy");
    for (size_t i = 0; has_model && i < folder->candidates.count; i++)
        if (files[i].format && files[i].format->preference >= PREFER_NPZ)
            files[i].demerit |= LEFTOVER;
}

/* The file that an index would stand for if it were not in shards, unless there are such shards too. */
static const struct candidate *unsharded_twin(const struct folder *folder, const struct candidate *index)
{
    const struct candidate *twin = NULL;
    for (const struct candidate *file = folder->candidates.items;
         file < folder->candidates.items + folder->candidates.count; file++) {
        if ((file->demerit & ~DAMAGED) != index->demerit + NOT_INDEX ||
            strncmp(file->family, index->name, strcspn(index->name, ".") + 1) != 0)
            continue;
        if (file->shard_count)
            return NULL;
        twin = file;
    }
    return twin;
}

/* Saving one file over a sharded model deletes the shards but leaves their index, and transformers then reads
 * the file. An index that names the file may name others too, and so still counts. */
static bool demote_stale_index(struct folder *folder, struct sources *sources, struct error *err)
{
    struct candidate *best = best_candidate(folder);
    const struct candidate *twin = best->is_index ? unsharded_twin(folder, best) : NULL;
    if (!twin)
        return true;
    const char *path = arena_printf(sources->arena, err, "%s/%s", folder->path, best->name);
    const struct source *index = path ? sources_open(sources, path, err) : NULL;
    if (index && !memmem(index->map.data, index->map.size, twin->name, strlen(twin->name)))
        best->demerit |= LEFTOVER;
    return index;
}

bool folder_choose(struct folder *folder, struct sources *sources, struct error *err)
{
    promote_lone_variants(folder);
    demote_stray_arrays(folder);
    if (!demote_stale_index(folder, sources, err))
        return false;
    const struct candidate *best = best_candidate(folder);
    struct name_list rivals = {0};
    name_list_add(&rivals, best->name, strlen(best->name));
    size_t chosen = 0;
    for (struct candidate *file = folder->candidates.items;
         file < folder->candidates.items + folder->candidates.count; file++) {
        chosen += file->chosen = belongs_with(file, best);
        if (!file->chosen && file->demerit == best->demerit && !is_variant_of(file, best))
            name_list_add(&rivals, file->name, strlen(file->name));
    }
    /* Reading a damaged file says what is wrong with it, which helps more than a list. */
    if (rivals.count > 1 && !(best->demerit & DAMAGED))
        return fail(err, ERR_USAGE, "%s: it holds several checkpoints; name one of: %s", folder->path,
                    rivals.text);
    if (chosen < best->shard_count)
        return fail(err, ERR_CORRUPT,
                    "%s: a shard is missing: %zu of the %lu like %s are there; finish the download",
                    folder->path, chosen, best->shard_count, best->name);
    return true;
}

void folder_free(struct folder *folder)
{
    free(folder->candidates.items);
    free(folder->subfolders.items);
}
