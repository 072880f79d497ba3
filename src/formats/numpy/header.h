/* The header of a .npy file: a Python dict of descr, fortran_order and shape. */
#pragma once

#include "tensor/tensor.h"

struct npy_header {
    struct shape shape;
    enum dtype dtype;
    bool big_endian, fortran_order;
    char skip_reason[160]; /* empty if the dtype is one of ours */
};

/* `text` has a NUL after its `length` bytes. */
bool parse_npy_header(const char *text, size_t length, struct npy_header *header, struct error *err);
