/* Reads whole tensors on all cores and in bounded memory. A tensor is cut into the same parts and stages, and
 * their results are merged in the same order, however many threads there are. */
#pragma once

#include "base/pool.h"
#include "convert/kernels.h"
#include "tensor/tensor.h"

enum {
    /* One task: tens of microseconds at the least, which is what waking a worker costs. */
    PART_ELEMS = 256 * 1024,
    /* One call of a kernel. As f32, these stay in the L1 cache. */
    SWEEP_STAGE_ELEMS = 4096,
};

/* Is told, from any thread, how many bytes were read. */
struct meter {
    void (*add)(void *context, uint64_t bytes);
    void *context;
};

/* Some elements of a tensor, in its own dtype. */
struct stage {
    enum dtype dtype;
    const uint8_t *bytes;
    uint64_t first;
    size_t count;
};

/* Room for a stage as f64. */
struct stage_buffer {
    _Alignas(64) uint8_t bytes[SWEEP_STAGE_ELEMS * sizeof(double)];
};

struct sweep {
    const struct tensor *tensors[2]; /* the second is NULL, or as long as the first */
    /* Adds one stage of each tensor to the result of their part, which starts as zero bytes. */
    void (*visit)(const void *context, const struct stage *stages, void *result);
    /* Adds a part's result to the total. Not needed with a `result_size` of zero. */
    void (*merge)(void *total, const void *result);
    size_t result_size;
    const void *context;
    const struct meter *meter; /* or NULL */
};

/* What a sweep tells its meter for the whole tensor. */
static inline uint64_t tensor_bytes(const struct tensor *tensor)
{
    return dtype_bytes(tensor->dtype, tensor->elems);
}

bool sweep_run(const struct sweep *sweep, void *total, struct error *err);

/* parallel_for() with one task for each tensor, which may be tiny or be most of the work. */
bool for_each_tensor(size_t count, task_fn *task, void *context, struct error *err);

/* For a failed sweep. If the tensor's own bytes are at fault, rather than the machine, this keeps the message
 * for free() and succeeds. */
bool keep_damage(char **damage, struct error *err);

/* DT_F32 if that holds every value of a real `dtype`, else DT_F64. */
enum dtype measured_dtype(enum dtype dtype);

static inline const struct measures *measures_of(enum dtype measured)
{
    return measured == DT_F32 ? &kernels.measure_f32 : &kernels.measure_f64;
}

/* The stage as `measured`, in the buffer unless it is that already. Not for complex values. */
const uint8_t *stage_values(const struct stage *stage, enum dtype measured, struct stage_buffer *buffer);

static inline double measured_value(enum dtype measured, const uint8_t *values, size_t index)
{
    return measured == DT_F32 ? get_f32(values + index * sizeof(float))
                              : get_f64(values + index * sizeof(double));
}

/* The dtype of the two halves of a complex value. */
static inline enum dtype complex_half(enum dtype dtype)
{
    return dtype == DT_C64 ? DT_F32 : DT_F64;
}
