#include "analysis/audit.h"

#include "source/zip.h"

static uint64_t verified_bytes(const struct source *source)
{
    return source->archives.count ? source->map.size : 0;
}

uint64_t audit_bytes(const struct checkpoint *checkpoint)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < checkpoint->catalog.entries.count; i++)
        bytes += tensor_bytes(checkpoint->catalog.entries.items[i].tensor);
    for (size_t i = 0; i < checkpoint->sources.list.count; i++)
        bytes += verified_bytes(checkpoint->sources.list.items[i]);
    return bytes;
}

struct work {
    struct audit *audit;
    const struct meter *meter;
};

static bool audit_tensor(void *context, size_t index, struct error *err)
{
    const struct work *work = context;
    struct finding *finding = &work->audit->findings[index];
    const struct entry *entry = &work->audit->checkpoint->catalog.entries.items[index];
    if (!survey_tensor(entry->tensor, work->meter, &finding->survey, err)) {
        finding->survey = (struct survey){0};
        return keep_damage(&finding->damage, err);
    }
    if (entry->flags & IN_VIEWS)
        return true;
    /* The packed codes of a quantised weight are large numbers that nobody converts. */
    finding->survey.census.f16_overflow = 0;
    /* Codes under the weight's own name may be any bits in a float dtype. A real NaN shows in the weight. */
    if (catalog_find(&work->audit->checkpoint->catalog, entry->name, entry->name_length, IN_VIEWS))
        finding->survey = (struct survey){0};
    return true;
}

static bool audit_file(void *context, size_t index, struct error *err)
{
    const struct work *work = context;
    struct source *source = work->audit->checkpoint->sources.list.items[index];
    const bool ok = zip_verify(source, err) || keep_damage(&work->audit->file_damage[index], err);
    work->meter->add(work->meter->context, verified_bytes(source));
    return ok;
}

bool audit_run(const struct checkpoint *checkpoint, const struct meter *meter, struct audit *out,
               struct error *err)
{
    const size_t tensors = checkpoint->catalog.entries.count, files = checkpoint->sources.list.count;
    *out = (struct audit){checkpoint, allocate(tensors, sizeof *out->findings, err),
                          .file_damage = allocate(files, sizeof *out->file_damage, err)};
    struct work work = {out, meter};
    if (!out->findings || !out->file_damage || !unread_find(checkpoint, &out->unread, err) ||
        !for_each_tensor(tensors, audit_tensor, &work, err) || !parallel_for(files, audit_file, &work, err))
        return false;
    for (const struct finding *finding = out->findings; finding < out->findings + tensors; finding++) {
        out->with_nan += finding->survey.census.nan != 0;
        out->with_inf += finding->survey.census.inf != 0;
        out->with_f16_overflow += finding->survey.census.f16_overflow != 0;
        out->damaged += finding->damage != NULL;
    }
    for (size_t i = 0; i < files; i++)
        out->damaged_files += out->file_damage[i] != NULL;
    return true;
}

void audit_free(struct audit *audit)
{
    for (size_t i = 0; audit->findings && i < audit->checkpoint->catalog.entries.count; i++)
        free(audit->findings[i].damage);
    for (size_t i = 0; audit->file_damage && i < audit->checkpoint->sources.list.count; i++)
        free(audit->file_damage[i]);
    free(audit->findings);
    free(audit->file_damage);
    unread_free(&audit->unread);
}

bool audit_passed(const struct audit *audit)
{
    return !audit->with_nan && !audit->with_inf && !audit->damaged && !audit->damaged_files &&
           !audit->checkpoint->catalog.skipped.count;
}
