#include "controlplane/base/moment.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    MIDNIGHT = 1798848000,                    /* 2027-01-02, in UTC */
    NOW = MIDNIGHT + 23 * HOUR + 30 * MINUTE, /* already the 3rd in Berlin */
};

static void reads_what_people_write(void **state)
{
    static const struct {
        const char *text;
        int64_t moment;
    } cases[] = {
        {"2027-01-02T08:00:00Z", MIDNIGHT + 8 * HOUR},
        {"2027-01-02t08:00:07.999z", MIDNIGHT + 8 * HOUR + 7},
        {"20270102T080000Z", MIDNIGHT + 8 * HOUR},
        {"2027-01-02 08:00 UTC", MIDNIGHT + 8 * HOUR},
        {"2027-01-02T08:00+05:30", MIDNIGHT + 2 * HOUR + 30 * MINUTE},
        {"2027-01-02 08:00:00,5 -0330", MIDNIGHT + 11 * HOUR + 30 * MINUTE},
        {"2027-01-02T08:00-03", MIDNIGHT + 11 * HOUR},
        {"2027-01-02T08:00:00", MIDNIGHT + 7 * HOUR},
        {" 2027-01-02  8:09\r\n", MIDNIGHT + 7 * HOUR + 9 * MINUTE},
        {"2027-01-02", MIDNIGHT - HOUR},
        {"2027-07-02 08:00", MIDNIGHT + 181 * DAY + 6 * HOUR},
        {"2027-03-28 01:59", MIDNIGHT + 85 * DAY + 59 * MINUTE},
        {"2027-03-28 03:00", MIDNIGHT + 85 * DAY + HOUR},
        {"@0", 0},
        {"@1798848000.75", MIDNIGHT},
        {"1d", NOW - DAY},
        {"2h ago", NOW - 2 * HOUR},
        {"1 Week Ago", NOW - 7 * DAY},
        {"1h30m", NOW - 90 * MINUTE},
        {"now", NOW},
        {"Yesterday", NOW - DAY},
        {"yesterday 08:00", MIDNIGHT + 7 * HOUR},
        {"yesterday 08:00Z", MIDNIGHT - 16 * HOUR},
        {"today 0:10", MIDNIGHT + 23 * HOUR + 10 * MINUTE},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t moment = -1;

        if (!moment_parse(cases[i].text, NOW, &moment, NULL) || moment != cases[i].moment)
            fail_msg("misread \"%s\"", cases[i].text);
    }
}

static void guesses_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"1798848000", "several"},
        {"20270102", "several"},
        {"2026-10-25 02:30", "'2026-10-25 02:30:00 +0200' or '2026-10-25 02:30:00 +0100'"},
        {"2027-03-28 02:30", "skipped"},
        {"2027-02-29", "there is no"},
        {"2027-13-01", "there is no"},
        {"2027-01-02 24:00", "there is no"},
        {"1969-12-31", "before 1970"},
        {"99999d", "before 1970"},
        {"", "not a moment"},
        {"01/02/2027", "not a moment"},
        {"27-01-02", "not a moment"},
        {"08:00", "not a moment"},
        {"today", "not a moment"},
        {"2 ago", "not a moment"},
        {"-1d", "not a moment"},
        {"2027-01-02 8", "not a moment"},
        {"2027-01-02 08:00 pm", "not a moment"},
        {"2027-01-02 08:00 CST", "not a moment"},
        {"2027-01-02 08:00+24:00", "not a moment"},
        {"@", "not a moment"},
        {"@-1", "not a moment"},
        {"@1798848000000", "not a moment"},
        {"\xff", "not a moment"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        int64_t moment;

        if (moment_parse(cases[i][0], NOW, &moment, &error))
            fail_msg("took \"%s\"", cases[i][0]);
        else if (!strstr(error->message, cases[i][1]))
            fail_msg("\"%s\" gave: %s", cases[i][0], error->message);
    }
}

static void reads_what_it_writes(void **state)
{
    (void)state;
    assert_string_equal(moment_format(MIDNIGHT).text, "2027-01-02 01:00:00 +0100");
    for (int64_t moment = MIDNIGHT; moment < MIDNIGHT + 365 * DAY; moment += DAY + 1001) {
        int64_t read;

        assert_true(moment_parse(moment_format(moment).text, NOW, &read, NULL));
        assert_int_equal(read, moment);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_people_write),
        cmocka_unit_test(guesses_nothing),
        cmocka_unit_test(reads_what_it_writes),
    };

    /* Berlin's rules, which need no zone files. */
    g_setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", TRUE);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
