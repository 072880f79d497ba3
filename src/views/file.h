/* A file is a size and a pure function from a range to its bytes. It is a small value, free to copy. */
#pragma once

#include "tensor/tensor.h"

struct file {
    uint64_t size;
    /* The range is inside the file and not empty. Called from many threads at once. */
    bool (*read)(const struct file *, uint64_t offset, size_t length, uint8_t *out, struct error *);
    /* With `read` and `dtype`, this identifies the bytes. It lives as long as the checkpoint. */
    const void *subject;
    enum dtype dtype;
    /* Far slower to compute than to copy, so worth computing ahead and keeping in the page cache. */
    bool costly;
    const char *name; /* of the tensor, for messages */
};

struct file bytes_file(const void *bytes, size_t length);

/* The elements and nothing else. can_convert() must hold, and `dtype`'s blocks must suit the rows. */
struct file tensor_file(const char *name, const struct tensor *tensor, enum dtype dtype);

/* Fails with ERR_ABSENT and the reason unless the tensor can be read as `dtype`. */
bool require_convertible(const struct tensor *tensor, enum dtype dtype, struct error *err);
