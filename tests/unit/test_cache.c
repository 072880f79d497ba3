/* That work is done once, and no more of it than a read needs: the cache, the pool and reading ahead. */
#include "testing.h"

#include <stdatomic.h>

#include "base/cache.h"
#include "base/pool.h"
#include "views/stream.h"

enum { THREADS = 4 };

static atomic_size_t computed;
static struct error err;

static int start(void **state)
{
    (void)state;
    computed = 0;
    return !pool_start(THREADS, &err);
}

static int stop(void **state)
{
    (void)state;
    pool_stop();
    cache_clear();
    return 0;
}

static bool fill_with_index(const struct tile_request *request, uint8_t *out, struct error *error)
{
    computed++;
    memset(out, (int)request->key.index, request->size);
    return !request->context || fail(error, ERR_IO, "tile %zu", request->key.index);
}

static bool use_tile(uint64_t index, const void *fails, struct error *error)
{
    const uint8_t *bytes =
        cache_acquire(&(struct tile_request){{&computed, 0, index}, MIB, fill_with_index, fails}, error);
    if (!bytes)
        return false;
    const bool right = bytes[0] == index && bytes[MIB - 1] == index;
    cache_release(bytes);
    return right || fail(error, ERR_CORRUPT, "wrong bytes");
}

static bool use_one_of_eight(void *fails, size_t index, struct error *error)
{
    return use_tile(index / 50, fails, error);
}

TEST(threads_that_want_one_tile_compute_it_once)
{
    assert_true(parallel_for(400, use_one_of_eight, NULL, &err));
    assert_int_equal(computed, 8);
}

TEST(a_failure_is_reported_and_not_kept)
{
    assert_false(parallel_for(400, use_one_of_eight, "fails", &err));
    assert_string_equal(err.text, "tile 0");
    assert_true(use_tile(0, NULL, &err));
}

TEST(the_least_recently_used_tile_makes_room)
{
    const size_t too_many = CACHE_BYTES / MIB + 1;
    for (size_t index = 1; index <= too_many; index++)
        assert_true(use_tile(index, NULL, &err) && use_tile(0, NULL, &err));
    assert_int_equal(computed, too_many + 1);
    assert_true(use_tile(1, NULL, &err));
    assert_int_equal(computed, too_many + 2);
}

enum { FILE_BYTES = 9 * MIB + 123, BAD_BYTE = 5 * MIB + 4096 };

static bool read_counting(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                          struct error *error)
{
    computed += length;
    for (size_t i = 0; i < length; i++)
        out[i] = (offset + i) % 251;
    return !file->name || BAD_BYTE - offset >= length || fail(error, ERR_CORRUPT, "bad byte");
}

static bool read_and_check(struct stream *stream, uint64_t offset, size_t length)
{
    static uint8_t buffer[MAX_READ_BYTES];
    struct pieces pieces;
    const bool ok = stream_read(stream, offset, length, buffer, &pieces, &err);
    const uint64_t end = min_u64(offset + length, FILE_BYTES);
    for (size_t i = 0; ok && i < pieces.count; i++)
        for (size_t j = 0; j < pieces.vectors[i].iov_len; j++)
            if (((uint8_t *)pieces.vectors[i].iov_base)[j] != offset++ % 251)
                fail_msg("wrong byte before %zu", offset);
    assert_true(!ok || offset == end);
    pieces_release(&pieces);
    return ok;
}

TEST(a_sequential_pass_computes_each_byte_once)
{
    static const size_t lengths[] = {4096, 100001, MAX_READ_BYTES};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct stream stream =
            stream_of((struct file){FILE_BYTES, read_counting, &lengths[i], .costly = true});
        for (uint64_t offset = 0; offset < FILE_BYTES; offset += lengths[i])
            assert_true(read_and_check(&stream, offset, lengths[i]));
    }
    pool_stop();
    assert_int_equal(computed, COUNT_OF(lengths) * FILE_BYTES);
}

TEST(scattered_reads_compute_only_what_they_touch)
{
    struct stream stream = stream_of((struct file){FILE_BYTES, read_counting, .costly = true});
    for (uint64_t i = 0; i < 30; i++)
        assert_true(read_and_check(&stream, i * 7 % 30 * 300000, 70000));
    pool_stop();
    assert_int_equal(computed, 30 * 70000);
}

TEST(a_bad_block_ahead_fails_only_the_read_that_touches_it)
{
    struct stream stream =
        stream_of((struct file){FILE_BYTES, read_counting, .costly = true, .name = "has a bad byte"});
    for (uint64_t offset = 0; offset < FILE_BYTES; offset += 16 * KIB)
        assert_int_equal(read_and_check(&stream, offset, 16 * KIB), BAD_BYTE - offset >= 16 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(threads_that_want_one_tile_compute_it_once, start, stop),
        cmocka_unit_test_setup_teardown(a_failure_is_reported_and_not_kept, start, stop),
        cmocka_unit_test_setup_teardown(the_least_recently_used_tile_makes_room, start, stop),
        cmocka_unit_test_setup_teardown(a_sequential_pass_computes_each_byte_once, start, stop),
        cmocka_unit_test_setup_teardown(scattered_reads_compute_only_what_they_touch, start, stop),
        cmocka_unit_test_setup_teardown(a_bad_block_ahead_fails_only_the_read_that_touches_it, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
