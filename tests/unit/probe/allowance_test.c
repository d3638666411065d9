#include "controlplane/probe/allowance.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

static void ten_minutes_at_a_go_and_then_a_quarter_of_the_time(void **state)
{
    struct allowance allowance = {0};
    int64_t now = G_TIME_SPAN_DAY;

    (void)state;
    for (unsigned minute = 0; minute < 20; minute++) {
        int64_t wait = allowance_wait(&allowance, now);

        assert_int_equal(wait, minute <= 10 ? 0 : 3 * G_TIME_SPAN_MINUTE);
        now += wait + G_TIME_SPAN_MINUTE;
        allowance_spend(&allowance, now - G_TIME_SPAN_MINUTE, now);
    }
}

static void benches_that_end_at_once_are_not_free(void **state)
{
    struct allowance allowance = {0};
    int64_t now = G_TIME_SPAN_DAY;

    (void)state;
    for (unsigned bench = 0; bench < 500; bench++)
        allowance_spend(&allowance, now, now);
    assert_true(allowance_wait(&allowance, now) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_minutes_at_a_go_and_then_a_quarter_of_the_time),
        cmocka_unit_test(benches_that_end_at_once_are_not_free),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
