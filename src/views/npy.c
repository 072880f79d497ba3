/* npy/: a header of NumPy's format 1.0, and the elements. */
#include <stdio.h>

#include "views/segments.h"
#include "views/tensor_views.h"

#define MAGIC "\x93NUMPY\x01\x00"

enum { MAGIC_BYTES = sizeof MAGIC - 1, PREAMBLE_BYTES = MAGIC_BYTES + sizeof(uint16_t), DATA_ALIGNMENT = 64 };

struct header {
    char bytes[sizeof(struct shape_text) + MAX_RANK + 256];
    size_t length;
};

static enum dtype numpy_dtype(enum dtype stored)
{
    return !dtype_is_real(stored) || stored == DT_F64 || stored == DT_F16 ? stored : DT_F32;
}

static struct header header_of(const struct tensor *tensor)
{
    static const char kinds[] = {[CLASS_FLOAT] = 'f',
                                 [CLASS_SIGNED] = 'i',
                                 [CLASS_UNSIGNED] = 'u',
                                 [CLASS_BOOL] = 'b',
                                 [CLASS_COMPLEX] = 'c'};
    const struct dtype_info *dtype = &dtypes[numpy_dtype(tensor->dtype)];
    struct header header = {.bytes = MAGIC};
    char *end = header.bytes + PREAMBLE_BYTES;
    end += sprintf(end, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (",
                   dtype->block_bytes == 1 ? '|' : '<', kinds[dtype->class], dtype->block_bytes);
    for (size_t axis = 0; axis < tensor->rank; axis++)
        end += sprintf(end, "%s%zu", axis ? ", " : "", tensor->dims[axis]);
    end = stpcpy(end, tensor->rank == 1 ? ",), }" : "), }");
    header.length = round_up(end - header.bytes + 1, DATA_ALIGNMENT);
    memset(end, ' ', header.bytes + header.length - end);
    header.bytes[header.length - 1] = '\n';
    put_u16(header.bytes + MAGIC_BYTES, header.length - PREAMBLE_BYTES);
    return header;
}

static struct file elements_of(const struct entry *entry)
{
    return tensor_file(entry->name, entry->tensor, numpy_dtype(entry->tensor->dtype));
}

static void emit_npy(const void *subject, size_t item, struct sink *sink)
{
    (void)item;
    const struct entry *entry = subject;
    const struct header header = header_of(entry->tensor);
    emit_bytes(sink, header.bytes, header.length);
    emit_file(sink, elements_of(entry));
}

static bool read_npy(const struct file *file, uint64_t offset, size_t length, uint8_t *out, struct error *err)
{
    return read_segments(emit_npy, file->subject, offset, length, out, err);
}

bool open_npy(const struct view *view, const struct entry *entry, struct file *out, struct error *err)
{
    (void)view, (void)err;
    *out = elements_of(entry);
    out->size += header_of(entry->tensor).length;
    out->read = read_npy;
    out->subject = entry;
    return true;
}
