#include "crypto/replay.h"

#include "tests/unit/crypto/harness.h"

static void takes_each_number_once(void **state)
{
    static struct replay_window window;

    (void)state;
    for (uint64_t number = 0; number < 3 * REPLAY_WINDOW; number++) {
        assert_true(replay_is_fresh(&window, number));
        replay_mark(&window, number);
        assert_false(replay_is_fresh(&window, number));
    }
}

static void the_window_is_as_wide_as_it_says(void **state)
{
    static struct replay_window window;

    (void)state;
    for (uint64_t newest = 1000000; newest < 1000000 + 2 * REPLAY_WORD_BITS; newest++) {
        replay_mark(&window, newest);
        assert_true(replay_is_fresh(&window, newest - REPLAY_WINDOW));
        assert_false(replay_is_fresh(&window, newest - REPLAY_WINDOW - 1));
    }
    replay_mark(&window, UINT64_MAX);
    assert_false(replay_is_fresh(&window, UINT64_MAX));
    assert_false(replay_is_fresh(&window, 0));
    assert_true(replay_is_fresh(&window, UINT64_MAX - 1));
}

static int64_t pick_step(GRand *random)
{
    int kind = g_rand_int_range(random, 0, 10000);

    if (kind == 0)
        return g_rand_int_range(random, 0, 2 * REPLAY_WINDOW);
    if (kind < 2000)
        return -g_rand_int_range(random, REPLAY_WINDOW - 100, REPLAY_WINDOW + 100);
    if (kind < 4000)
        return -g_rand_int_range(random, 0, REPLAY_WINDOW);
    return g_rand_int_range(random, -50, 50);
}

static void agrees_with_a_set_of_all_numbers(void **state)
{
    static struct replay_window window;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    int64_t newest = 0;

    (void)state;
    for (unsigned i = 0; i < 400000; i++) {
        int64_t number = llabs(newest + pick_step(random));
        bool fresh = number + REPLAY_WINDOW >= newest &&
                     !g_hash_table_contains(seen, GSIZE_TO_POINTER(number));

        assert_int_equal(replay_is_fresh(&window, number), fresh);
        if (fresh) {
            replay_mark(&window, number);
            g_hash_table_add(seen, GSIZE_TO_POINTER(number));
            newest = MAX(newest, number);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_each_number_once),
        cmocka_unit_test(the_window_is_as_wide_as_it_says),
        cmocka_unit_test(agrees_with_a_set_of_all_numbers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
