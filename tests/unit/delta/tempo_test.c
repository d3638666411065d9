#include "controlplane/loop/loop.h"
#include "controlplane/task/tempo.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int64_t now = SECONDS(100);

/* For a second. Rates are in MB/s. */
static void flow(struct tempo *tempo, uint64_t sent, uint64_t saved, enum hindrance hindrance)
{
    for (int i = 0; i < 100; i++) {
        now += MILLISECONDS(10);
        tempo_note(tempo, now, sent * 10000, saved * 10000, hindrance);
    }
}

static void a_link_is_slow_unless_it_has_just_been_fast(void **state)
{
    struct tempo tempo = {0};

    (void)state;
    assert_false(tempo_favours_whole(&tempo, now, SETTING_LINK));
    flow(&tempo, 1000, 0, HINDRANCE_LINK);
    assert_true(tempo_favours_whole(&tempo, now, SETTING_LINK));
    assert_false(tempo_favours_whole(&tempo, now + SECONDS(3), SETTING_LINK));
    flow(&tempo, 25, 0, HINDRANCE_LINK);
    assert_false(tempo_favours_whole(&tempo, now, SETTING_LINK));
}

static void a_delta_is_given_up_if_it_saves_little_and_the_link_has_room(void **state)
{
    struct tempo tempo = {0};

    (void)state;
    flow(&tempo, 200, 800, HINDRANCE_NONE);
    assert_false(tempo_favours_whole(&tempo, now, SETTING_LINK));
    flow(&tempo, 300, 0, HINDRANCE_LIMIT);
    assert_false(tempo_favours_whole(&tempo, now, SETTING_LINK));
    flow(&tempo, 300, 0, HINDRANCE_RECEIVER);
    assert_true(tempo_favours_whole(&tempo, now, SETTING_LINK));
}

static void a_site_is_fast_unless_it_was_last_held_back(void **state)
{
    struct tempo tempo = {0};

    (void)state;
    assert_true(tempo_favours_whole(&tempo, now, SETTING_SAME_SITE));
    flow(&tempo, 10, 0, HINDRANCE_LIMIT);
    assert_false(tempo_favours_whole(&tempo, now + SECONDS(60), SETTING_SAME_SITE));
    flow(&tempo, 1000, 0, HINDRANCE_NONE);
    assert_true(tempo_favours_whole(&tempo, now + SECONDS(60), SETTING_SAME_SITE));
}

static void on_remote_storage_only_a_very_slow_link_is_worth_a_delta(void **state)
{
    struct tempo tempo = {0};

    (void)state;
    flow(&tempo, 110, 0, HINDRANCE_LINK);
    assert_true(tempo_favours_whole(&tempo, now, SETTING_REMOTE_STORAGE));
    flow(&tempo, 25, 0, HINDRANCE_LINK);
    assert_false(tempo_favours_whole(&tempo, now, SETTING_REMOTE_STORAGE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_is_slow_unless_it_has_just_been_fast),
        cmocka_unit_test(a_delta_is_given_up_if_it_saves_little_and_the_link_has_room),
        cmocka_unit_test(a_site_is_fast_unless_it_was_last_held_back),
        cmocka_unit_test(on_remote_storage_only_a_very_slow_link_is_worth_a_delta),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
