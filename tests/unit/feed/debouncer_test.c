#include "controlplane/feed/debouncer.h"
#include "tests/unit/store/yard.h"

static struct debouncer *debouncer;

static int set_up(void **state)
{
    (void)state;
    yard_on_tmpfs();
    debouncer = debouncer_new(yard.root);
    return 0;
}

static int tear_down(void **state)
{
    debouncer_free(debouncer);
    return yard_teardown(state);
}

/* Each key is followed by a space, and each array by a semicolon. */
static void assert_hints_at(int64_t now, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    debouncer_expire(debouncer, now);
    for (GQueue arrays = debouncer_take(debouncer); arrays.length > 0;) {
        g_autoptr(GPtrArray) keys = g_queue_pop_head(&arrays);

        for (guint i = 0; i < keys->len; i++)
            g_string_append_printf(text, "%s ", (char *)keys->pdata[i]);
        g_string_append_c(text, ';');
    }
    assert_string_equal(text->str, expected);
}

static void renames_stay_in_pairs_though_keys_come_once(void **state)
{
    (void)state;
    debouncer_hint(debouncer, "a");
    debouncer_hint(debouncer, "x");
    debouncer_hint(debouncer, "x");
    debouncer_rename(debouncer, "a", "b");
    debouncer_hint(debouncer, "b");
    debouncer_rename(debouncer, "b", "c");
    assert_hints_at(0, "x b a ;c b ;");
}

static void a_wait_ends_by_its_time_or_by_a_hint(void **state)
{
    (void)state;
    debouncer_written(debouncer, "log", 0);
    debouncer_created(debouncer, "link", 0);
    debouncer_created(debouncer, "closed", 0);
    debouncer_hint(debouncer, "closed");
    assert_hints_at(DEBOUNCE_CREATE - 1, "closed ;");
    assert_hints_at(DEBOUNCE_CREATE, "link ;");
    debouncer_written(debouncer, "log", DEBOUNCE_WRITE - 1);
    assert_hints_at(DEBOUNCE_WRITE - 1, "");
    assert_hints_at(DEBOUNCE_WRITE, "log ;");
    assert_true(debouncer_due(debouncer) == INT64_MAX);
}

static void a_large_file_waits_by_its_size_up_to_a_minute(void **state)
{
    (void)state;
    yard_shell("truncate -s 500MB large; truncate -s 1T huge");
    debouncer_written(debouncer, "large", 0);
    debouncer_written(debouncer, "huge", 0);
    assert_hints_at(10 * G_USEC_PER_SEC - 1, "");
    assert_hints_at(10 * G_USEC_PER_SEC, "large ;");
    assert_hints_at(DEBOUNCE_WRITE_MAX, "huge ;");
    debouncer_written(debouncer, "huge", 0);
    assert_hints_at(INT64_MAX, "huge ;");
}

static void waits_beneath_a_moved_directory_are_hinted_by_their_new_keys(void **state)
{
    (void)state;
    debouncer_written(debouncer, "d/e/f", 0);
    debouncer_written(debouncer, "d.log", 0);
    debouncer_written(debouncer, "dd/f", 0);
    debouncer_move_beneath(debouncer, "d", "new");
    assert_hints_at(0, "new/e/f ;");
}

static void past_the_limit_a_key_does_not_wait(void **state)
{
    (void)state;
    for (unsigned i = 0; i < DEBOUNCE_WAITS_MAX; i++) {
        g_autofree char *key = g_strdup_printf("%u", i);
        debouncer_written(debouncer, key, 0);
    }
    debouncer_written(debouncer, "more", 0);
    assert_hints_at(0, "more ;");
}

#define debouncer_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        debouncer_test(renames_stay_in_pairs_though_keys_come_once),
        debouncer_test(a_wait_ends_by_its_time_or_by_a_hint),
        debouncer_test(a_large_file_waits_by_its_size_up_to_a_minute),
        debouncer_test(waits_beneath_a_moved_directory_are_hinted_by_their_new_keys),
        debouncer_test(past_the_limit_a_key_does_not_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
