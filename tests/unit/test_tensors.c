/* Strided and joined tensors against plain index arithmetic, over a base whose every element is its own
 * index. */
#include "testing.h"

#include "base/cache.h"
#include "convert/convert.h"
#include "convert/kernels.h"
#include "tensor/concat.h"
#include "tensor/strided.h"

enum { BASE_ELEMS = 1 << 21, ROUNDS = 300 };

static struct arena arena;
static struct error err;
static int32_t indices[BASE_ELEMS];
static uint64_t seed;

static uint64_t below(uint64_t limit)
{
    return next_random(&seed) % limit;
}

static const uint8_t *peek_indices(const struct tensor *tensor, uint64_t first, uint64_t count)
{
    assert_true(range_within(first, count, tensor->elems));
    return (const uint8_t *)&indices[first];
}

static bool compute_indices(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                            struct error *error)
{
    (void)error;
    memcpy(out, peek_indices(tensor, first, count), count * sizeof *indices);
    return true;
}

static bool never_changes(const struct tensor *tensor, struct error *error)
{
    (void)tensor, (void)error;
    return true;
}

static const struct tensor *random_base(const struct shape *shape)
{
    static const struct tensor_kind kinds[] = {{.peek = peek_indices, .check = never_changes},
                                               {.compute = compute_indices, .check = never_changes}};
    return tensor_new(&arena, sizeof(struct tensor), &kinds[below(2)], DT_I32, shape, &err);
}

/* Reads random byte ranges in random views. */
static void assert_holds(const struct tensor *tensor, const int32_t *expected)
{
    static const enum dtype views[] = {DT_I32, DT_F32, DT_F64, DT_BF16};
    assert_non_null(tensor);
    for (int attempt = 0; attempt < 4; attempt++) {
        const enum dtype dtype = views[below(COUNT_OF(views))];
        const size_t size = dtype_bytes(dtype, tensor->elems), offset = attempt ? below(size + 1) : 0;
        const size_t length = attempt ? below(size - offset + 1) : size;
        uint8_t *whole = allocate(size, 1, &err), *got = allocate(length, 1, &err);
        convert(dtype, whole, DT_I32, (const uint8_t *)expected, tensor->elems);
        assert_true(tensor_read(tensor, dtype, offset, length, got, &err));
        if (memcmp(got, whole + offset, length) != 0)
            fail_msg("%zu bytes at %zu of %s differ", length, offset,
                     shape_to_text(tensor->dims, tensor->rank).text);
        free(whole);
        free(got);
    }
}

static uint64_t random_shape(struct shape *shape, size_t min_rank)
{
    uint64_t elems = 1;
    shape->rank = min_rank + below(5 - min_rank);
    for (size_t axis = 0; axis < shape->rank; axis++)
        elems *= shape->dims[axis] = 1 + below(below(2) ? 4 : min_u64(700, 200000 / elems + 1));
    return elems;
}

/* Those of a permuted array, some of whose axes are sliced with a step or expanded. */
static uint64_t random_strides(const struct shape *shape, uint64_t *strides)
{
    uint64_t span = 1;
    bool placed[MAX_RANK] = {0};
    for (size_t left = shape->rank; left;) {
        const size_t axis = below(shape->rank);
        if (placed[axis])
            continue;
        placed[axis] = true;
        left--;
        strides[axis] = below(8) == 0 ? 0 : span * (1 + (below(4) == 0)) + (below(4) == 0);
        span += (shape->dims[axis] - 1) * strides[axis];
    }
    return span;
}

TEST(any_strides)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct shape shape;
        uint64_t strides[MAX_RANK];
        const uint64_t elems = random_shape(&shape, 0), span = random_strides(&shape, strides),
                       offset = below(100);
        if (offset + span > BASE_ELEMS)
            continue;
        int32_t *expected = arena_allocate(&arena, elems, sizeof *expected, &err);
        for (uint64_t i = 0; i < elems; i++) {
            uint64_t rest = i, index = offset;
            for (size_t axis = shape.rank; axis-- > 0; rest /= shape.dims[axis])
                index += rest % shape.dims[axis] * strides[axis];
            expected[i] = (int32_t)index;
        }
        const struct tensor *tensor = tensor_strided(&arena, random_base(&(struct shape){1, {offset + span}}),
                                                     offset, &shape, strides, &err);
        assert_holds(tensor, expected);
        assert_holds(tensor_reverse_axes(&arena, tensor_reverse_axes(&arena, tensor, &err), &err), expected);
        assert_null(tensor_strided(&arena, random_base(&(struct shape){1, {offset + span - 1}}), offset,
                                   &shape, strides, &err));
        cache_clear();
        arena_free(&arena);
    }
}

TEST(slices_joined_again_are_the_whole)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct shape shape;
        random_shape(&shape, 1);
        const struct tensor *base = random_base(&shape), *parts[3];
        const size_t axis = below(shape.rank);
        uint64_t starts[MAX_RANK] = {0};
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            const uint64_t left = base->dims[axis] - starts[axis];
            shape.dims[axis] = i + 1 < COUNT_OF(parts) ? below(left + 1) : left;
            parts[i] = tensor_slice(&arena, base, starts, &shape, &err);
            starts[axis] += shape.dims[axis];
        }
        assert_holds(tensor_concat(&arena, parts, COUNT_OF(parts), axis, &err), indices);
        cache_clear();
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_strides),
                                       cmocka_unit_test(slices_joined_again_are_the_whole)};
    kernels_select(SIMD_LEVELS - 1);
    for (int32_t i = 0; i < BASE_ELEMS; i++)
        indices[i] = i;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
