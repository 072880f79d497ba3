#include "views/file.h"

#include "convert/convert.h"

static bool read_bytes(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                       struct error *err)
{
    (void)err;
    memcpy(out, (const uint8_t *)file->subject + offset, length);
    return true;
}

struct file bytes_file(const void *bytes, size_t length)
{
    return (struct file){.size = length, .read = read_bytes, .subject = bytes};
}

static bool read_tensor(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                        struct error *err)
{
    /* A source's fault is the same for all its tensors, and so is logged once. */
    return tensor_read(file->subject, file->dtype, offset, length, out, err) ||
           (err->kind != ERR_IO && fail_within(err, "tensor " QUOTED, file->name));
}

struct file tensor_file(const char *name, const struct tensor *tensor, enum dtype dtype)
{
    const bool encodes = dtypes[dtype].class == CLASS_BLOCK && dtype != tensor->dtype;
    return (struct file){dtype_bytes(dtype, tensor->elems), read_tensor, tensor, dtype,
                         tensor->costly || encodes,         name};
}

bool require_convertible(const struct tensor *tensor, enum dtype dtype, struct error *err)
{
    const struct dtype_info *to = &dtypes[dtype];
    const char *from = dtypes[tensor->dtype].name;
    if (!can_convert(dtype, tensor->dtype))
        return fail(err, ERR_ABSENT, "%s has no conversion to %s", from, to->name);
    if (to->class == CLASS_BLOCK && !dtype_is_real(tensor->dtype))
        return fail(err, ERR_ABSENT, "it is %s, and only floating-point tensors are packed", from);
    if (to->class == CLASS_BLOCK && tensor_row_length(tensor) % to->block_elems)
        return fail(err, ERR_ABSENT, "its row length %zu is no multiple of the %s block size %u",
                    tensor_row_length(tensor), to->name, to->block_elems);
    return true;
}
