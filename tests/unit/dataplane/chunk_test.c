#include "dataplane/chunk_queue.h"
#include "tests/unit/dataplane/testing.h"

#include <string.h>

static int make_pool(void **state)
{
    *state = chunk_pool_new();
    return 0;
}

static int free_pool(void **state)
{
    chunk_pool_free(*state);
    return 0;
}

static void the_last_freed_comes_back_first(void **state)
{
    struct chunk *first = chunk_take(*state, CHUNK_CAPACITY);
    struct chunk *second = chunk_take(*state, CHUNK_SMALL + 1);
    assert_int_equal((uintptr_t)first->data % 4096, 0);
    memset(first->data, 1, CHUNK_CAPACITY);
    first->length = CHUNK_CAPACITY;
    chunk_unref(second);
    chunk_unref(first);

    struct chunk *again = chunk_take(*state, CHUNK_CAPACITY);
    assert_ptr_equal(again, first);
    assert_int_equal(again->length, 0);
    chunk_unref(again);
}

static void a_shared_chunk_is_not_handed_out(void **state)
{
    struct chunk *shared = chunk_ref(chunk_take(*state, CHUNK_CAPACITY));
    chunk_unref(shared);
    struct chunk *other = chunk_take(*state, CHUNK_CAPACITY);
    assert_ptr_not_equal(other, shared);
    chunk_unref(other);
    chunk_unref(shared);
    chunk_unref(NULL);
}

static void a_small_chunk_takes_no_buffer(void **state)
{
    struct chunk *small = chunk_take(*state, CHUNK_SMALL);
    memset(small->data, 1, CHUNK_SMALL);
    assert_int_equal(chunk_pool_bytes(*state), 0);
    chunk_unref(small);
}

static void use_at_once(struct chunk_pool *pool, size_t count)
{
    struct chunk_queue queue = {0};
    for (size_t i = 0; i < count; i++)
        chunk_queue_push(&queue, chunk_take(pool, CHUNK_CAPACITY));
    chunk_queue_clear(&queue);
}

static void trimming_frees_only_what_lay_unused(void **state)
{
    use_at_once(*state, 40);
    chunk_pool_trim(*state);
    assert_int_equal(chunk_pool_bytes(*state), 40 * CHUNK_CAPACITY);
    use_at_once(*state, 20);
    chunk_pool_trim(*state);
    assert_in_range(chunk_pool_bytes(*state), 20 * CHUNK_CAPACITY, 28 * CHUNK_CAPACITY);
    chunk_pool_trim(*state);
    assert_in_range(chunk_pool_bytes(*state), CHUNK_CAPACITY, 8 * CHUNK_CAPACITY);
}

static void a_queue_keeps_order_as_it_wraps_and_grows(void **state)
{
    struct chunk_queue queue = {0};
    uint32_t expected = 0;
    for (uint32_t i = 0; i < 1000; i++) {
        struct chunk *chunk = chunk_take(*state, 1000);
        chunk->length = i;
        chunk_queue_push(&queue, chunk);
        if (i % 3 == 0) {
            chunk = chunk_queue_pop(&queue);
            assert_int_equal(chunk->length, expected++);
            chunk_unref(chunk);
        }
    }
    assert_int_equal(chunk_queue_peek(&queue)->length, expected);
    chunk_queue_clear(&queue);
    assert_null(chunk_queue_pop(&queue));
}

static void a_resident_pool_cuts_buffers_from_huge_pages_and_keeps_them(void **state)
{
    enum {
        COUNT = 40,
        HUGE_PAGE = 2 << 20,
    };
    (void)state;
    struct chunk_pool *pool = chunk_pool_new_resident(0);
    struct chunk *chunks[COUNT];
    for (int i = 0; i < COUNT; i++) {
        chunks[i] = chunk_take(pool, CHUNK_CAPACITY);
        memset(chunks[i]->data, i, CHUNK_CAPACITY);
    }
    assert_int_equal((uintptr_t)chunks[0]->data % HUGE_PAGE, 0);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal((uintptr_t)chunks[i]->data % 4096, 0);
        assert_true(chunks[i]->data[0] == i && chunks[i]->data[CHUNK_CAPACITY - 1] == i);
        chunk_unref(chunks[i]);
    }
    chunk_pool_trim(pool);
    chunk_pool_trim(pool);
    assert_int_equal(chunk_pool_bytes(pool), COUNT * CHUNK_CAPACITY);
    chunk_pool_free(pool);
}

#define POOL_TEST(test) cmocka_unit_test_setup_teardown(test, make_pool, free_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(the_last_freed_comes_back_first),
        POOL_TEST(a_shared_chunk_is_not_handed_out),
        POOL_TEST(a_small_chunk_takes_no_buffer),
        POOL_TEST(trimming_frees_only_what_lay_unused),
        cmocka_unit_test(a_resident_pool_cuts_buffers_from_huge_pages_and_keeps_them),
        POOL_TEST(a_queue_keeps_order_as_it_wraps_and_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
