#include "views/summary.h"

#include "base/cache.h"

static bool fill_summary(const struct tile_request *request, uint8_t *out, struct error *err)
{
    summarise_fn *const *summarise = request->context;
    return (*summarise)(request->key.owner, out, request->size, err);
}

bool read_summary(const struct file *file, summarise_fn *summarise, uint64_t offset, size_t length,
                  uint8_t *out, struct error *err)
{
    const struct tile_key key = {file->subject, (uintptr_t)summarise, 0};
    const uint8_t *bytes =
        cache_acquire(&(struct tile_request){key, file->size, fill_summary, &summarise}, err);
    if (!bytes)
        return err->kind != ERR_IO && fail_within(err, "tensor " QUOTED, file->name);
    memcpy(out, bytes + offset, length);
    cache_release(bytes);
    return tensor_check(file->subject, err);
}
