#include "analysis/sweep.h"

#include "convert/convert.h"

/* The parts whose results are held at once. */
enum { WAVE_PARTS = 1024 };

struct wave {
    const struct sweep *sweep;
    uint64_t first_part;
    uint8_t *results;
};

static size_t side_count(const struct sweep *sweep)
{
    return sweep->tensors[1] ? 2 : 1;
}

/* What does not lie in memory is computed in one call, as its tiles may not stay in the cache for the next.
 */
static bool read_part(const struct tensor *tensor, struct stage *part, uint8_t **copy, struct error *err)
{
    part->dtype = tensor->dtype;
    part->bytes = tensor_peek(tensor, part->first, part->count);
    if (part->bytes)
        return true;
    part->bytes = *copy = malloc(dtype_bytes(tensor->dtype, part->count));
    return *copy ? tensor_elements(tensor, tensor->dtype, part->first, part->count, *copy, err)
                 : fail_memory(err);
}

static void visit_stages(const struct sweep *sweep, const struct stage *parts, void *result)
{
    for (size_t done = 0; done < parts->count; done += SWEEP_STAGE_ELEMS) {
        struct stage stages[2];
        for (size_t i = 0; i < side_count(sweep); i++)
            stages[i] = (struct stage){parts[i].dtype, parts[i].bytes + dtype_bytes(parts[i].dtype, done),
                                       parts->first + done, min_u64(SWEEP_STAGE_ELEMS, parts->count - done)};
        sweep->visit(sweep->context, stages, result);
    }
    for (size_t i = 0; sweep->meter && i < side_count(sweep); i++)
        sweep->meter->add(sweep->meter->context, dtype_bytes(parts[i].dtype, parts->count));
}

static bool sweep_part(void *context, size_t index, struct error *err)
{
    const struct wave *wave = context;
    const struct sweep *sweep = wave->sweep;
    const uint64_t first = (wave->first_part + index) * PART_ELEMS;
    const struct stage range = {.first = first,
                                .count = min_u64(PART_ELEMS, sweep->tensors[0]->elems - first)};
    struct stage parts[2] = {range, range};
    uint8_t *copies[2] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < side_count(sweep); i++)
        ok = read_part(sweep->tensors[i], &parts[i], &copies[i], err);
    if (ok)
        visit_stages(sweep, parts, memset(wave->results + index * sweep->result_size, 0, sweep->result_size));
    free(copies[0]);
    free(copies[1]);
    return ok;
}

bool sweep_run(const struct sweep *sweep, void *total, struct error *err)
{
    const uint64_t parts = div_up(sweep->tensors[0]->elems, PART_ELEMS);
    struct wave wave = {sweep, 0, allocate(min_u64(parts, WAVE_PARTS) * sweep->result_size, 1, err)};
    bool ok = wave.results;
    for (; ok && wave.first_part < parts; wave.first_part += WAVE_PARTS) {
        const size_t count = min_u64(WAVE_PARTS, parts - wave.first_part);
        ok = parallel_for(count, sweep_part, &wave, err);
        for (size_t i = 0; ok && sweep->result_size && i < count; i++)
            sweep->merge(total, wave.results + i * sweep->result_size);
        /* A changed source is also the truer cause of any other failure. */
        for (size_t i = 0; i < side_count(sweep); i++)
            ok = tensor_check(sweep->tensors[i], err) && ok;
    }
    free(wave.results);
    return ok;
}

struct batches {
    task_fn *task;
    void *context;
    size_t count, size;
};

static bool run_batch(void *context, size_t index, struct error *err)
{
    const struct batches *batches = context;
    for (size_t i = index * batches->size; i < min_u64((index + 1) * batches->size, batches->count); i++)
        if (!batches->task(batches->context, i, err))
            return false;
    return true;
}

/* Batches spare tiny tensors the pool's lock. Idle workers join the sweep of a large one. */
bool for_each_tensor(size_t count, task_fn *task, void *context, struct error *err)
{
    enum { BATCHES_PER_THREAD = 256 };
    struct batches batches = {task, context, count, 1 + count / (BATCHES_PER_THREAD * pool_threads())};
    return parallel_for(div_up(count, batches.size), run_batch, &batches, err);
}

bool keep_damage(char **damage, struct error *err)
{
    if (err->kind == ERR_IO || err->kind == ERR_NOMEM)
        return false;
    *damage = strdup(err->text);
    return *damage || fail_memory(err);
}

enum dtype measured_dtype(enum dtype dtype)
{
    return dtype == DT_F64 || kernels.to_f64[dtype] ? DT_F64 : DT_F32;
}

const uint8_t *stage_values(const struct stage *stage, enum dtype measured, struct stage_buffer *buffer)
{
    if (stage->dtype == measured)
        return stage->bytes;
    convert(measured, buffer->bytes, stage->dtype, stage->bytes, stage->count);
    return buffer->bytes;
}
