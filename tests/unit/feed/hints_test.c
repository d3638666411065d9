/* Which keys each kind of change brings. */
#include "tests/unit/feed/model.h"

#include <stdio.h>

/* All of it lies in the kernel's queue before the feed reads any. */
static void at_one_go(const char *commands)
{
    model_stall();
    model_forget();
    yard_shell("cd tree; %s", commands);
    model_resume();
}

static void each_kind(void)
{
    static const char *const steps[][2] = {
        {"mkdir d", "|d|"},
        {"echo one >d/f", "|d/f|"},
        {"chmod 600 d/f", "|d/f|"},
        {"mv d/f g", "|g|d/f|"},
        {"ln -s g d/link", "|d/link|"},
        {"mkfifo d/fifo", "|d/fifo|"},
        {"rm d/fifo", "|d/fifo|"},
        {"chmod 700 d", "|d|"},
        {"touch -m -d @5 d", "|d|"},
        {"chmod 750 .", "||"},
        {"mv d e", "|e|d|"},
        {"echo two >e/f", "|e/f|"},
        {"mv e ../out", "|e|"},
        {"mv ../out in", "|in|"},
        {"rm -r in", "|in|"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        at_one_go(steps[i][0]);
        model_await(steps[i][1]);
        model_assert_equal();
        assert_int_equal(model.gaps, 0);
    }

    /* A parent's own time follows a little later. */
    model_forget();
    at_one_go("mkdir last");
    model_await("|last|");
    model_await("||");
}

static void each_kind_of_change_is_hinted_without_a_flush(void **state)
{
    (void)state;
    model_everywhere(each_kind);
}

static void outsiders(void)
{
    yard_shell("mkdir -p tree/d/e tree/.spate");
    model_settle();
    yard_shell("mv tree/d out");
    model_settle();
    model_stall();
    model_forget();
    yard_shell("touch tree/.spate tree/.spate/x");
    for (unsigned i = 0; i < 9000; i++) {
        char path[32];

        snprintf(path, sizeof(path), "out/e/%u", i);
        yard_write(path, "");
        unlink(path);
        yard_write(path + strlen("out/e/"), "");
    }
    model_resume();
    model_settle();
    assert_string_equal(model.heard->str, "");
    assert_int_equal(model.gaps, 0);
}

static void outsiders_bring_no_hint_and_fill_no_queue(void **state)
{
    (void)state;
    model_with_each_feed(outsiders);
}

static void open_files(void)
{
    int log = open("tree/log", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    model_await("|log|");
    model_forget();
    assert_int_equal(write(log, "line", 4), 4);
    model_await("|log|");

    assert_int_equal(write(log, "line", 4), 4);
    model_assert_equal();
    assert_return_code(truncate("tree/log", 1), errno);
    model_assert_equal();

    at_one_go("mkdir d; mv log d");
    model_settle();
    model_stall();
    assert_int_equal(write(log, "line", 4), 4);
    assert_return_code(rename("tree/d", "tree/e"), errno);
    model_resume();
    model_await("|e/log|");
    close(log);
}

static void a_file_that_stays_open_travels(void **state)
{
    (void)state;
    model_with_each_feed(open_files);
}

static void returns(void)
{
    yard_shell("mkdir -p tree/d/e tree/r; touch tree/d/e/gone tree/r/gone");
    model_settle();

    /* ext4 gives the new directory the old one's inode number. */
    at_one_go("rm -r r; mkdir -p r/s; touch r/s/new");
    model_assert_equal();
    assert_int_equal(model.gaps, 0);
    model_assert_follows("r/s");

    at_one_go("mkdir ../out; mv d ../out; mv ../out/d/e ../e; mv ../out/d .; rm ../e/gone");
    model_assert_equal();
    assert_int_not_equal(model.gaps, 0);
    model_assert_follows("d");

    /* fanotify folds the third rename into the first. */
    model_stall();
    assert_return_code(rename("tree/d", "tree/x"), errno);
    assert_return_code(rename("tree/x", "tree/d"), errno);
    assert_return_code(rename("tree/d", "tree/x"), errno);
    model_resume();
    model_assert_follows("x");
}

static void a_directory_that_looks_unchanged_is_still_followed(void **state)
{
    (void)state;
    model_everywhere(returns);
}

static void early_scan(void)
{
    yard_shell("mkdir -p tree/a/s");
    model_stall();
    yard_shell("cd tree; mv a b; mkdir -p a/s");
    model_scan();
    model_resume();
    model_assert_follows("a/s");
    model_assert_follows("b/s");
}

static void a_scan_may_overtake_the_notices(void **state)
{
    (void)state;
    model_everywhere(early_scan);
}

static void long_key(void)
{
    g_autofree char *name = g_strnfill(250, 'n');

    yard_shell("cd tree; for i in $(seq 16); do mkdir %s; cd -P %s; done", name, name);
    model_settle();
    model_forget();
    yard_shell("cd tree; for i in $(seq 16); do cd -P %s; done; touch %s", name, name);
    model_settle();
    assert_int_not_equal(model.gaps, 0);
}

static void a_key_that_is_too_long_is_a_gap(void **state)
{
    (void)state;
    model_with_each_feed(long_key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        model_test(each_kind_of_change_is_hinted_without_a_flush),
        model_test(outsiders_bring_no_hint_and_fill_no_queue),
        model_test(a_file_that_stays_open_travels),
        model_test(a_directory_that_looks_unchanged_is_still_followed),
        model_test(a_scan_may_overtake_the_notices),
        model_test(a_key_that_is_too_long_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
