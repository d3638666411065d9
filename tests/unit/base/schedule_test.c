#include "controlplane/base/schedule.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

struct expectation {
    const char *moment;
    unsigned megabits;
};

static void assert_rates(const char *zone, const char *text, const struct expectation *expected)
{
    struct schedule schedule;

    setenv("TZ", zone, true);
    tzset();
    assert_true(schedule_parse(text, &schedule, NULL));
    for (; expected->moment; expected++) {
        g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(expected->moment, NULL);

        if (schedule_rate_at(&schedule, g_date_time_to_unix(moment)) !=
            expected->megabits * UINT64_C(125000))
            fail_msg("\"%s\" is not %u Mbit/s at %s", text, expected->megabits, expected->moment);
    }
}

/* 4 January 2027 is a Monday. */
static void the_first_rule_that_fits_counts_and_else_the_plain_rate(void **state)
{
    (void)state;
    assert_rates("UTC",
                 "9Mbit, Wed 12-13 = none; mon - FRIDAY 8:00-18:00=2Mbit, Tues,Sat-Sun=3Mbit",
                 (struct expectation[]){{"2027-01-04T07:59:59Z", 9},
                                        {"2027-01-04T08:00:00Z", 2},
                                        {"2027-01-05T07:00:00Z", 3},
                                        {"2027-01-05T09:00:00Z", 2},
                                        {"2027-01-06T12:30:00Z", 0},
                                        {"2027-01-08T17:59:59Z", 2},
                                        {"2027-01-08T18:00:00Z", 9},
                                        {"2027-01-09T00:00:00Z", 3},
                                        {"2027-01-10T23:59:59Z", 3},
                                        {"2027-01-11T00:00:00Z", 9},
                                        {0}});
    assert_rates("UTC", NULL, (struct expectation[]){{"2027-01-04T08:00:00Z", 0}, {0}});
}

static void a_span_over_midnight_belongs_to_its_first_day(void **state)
{
    (void)state;
    assert_rates("UTC", "Sat 22:30-06:00=1Mbit, 23:00-24:00=2Mbit",
                 (struct expectation[]){{"2027-01-09T05:00:00Z", 0},
                                        {"2027-01-09T22:29:59Z", 0},
                                        {"2027-01-09T22:30:00Z", 1},
                                        {"2027-01-10T05:59:59Z", 1},
                                        {"2027-01-10T06:00:00Z", 0},
                                        {"2027-01-10T23:59:59Z", 2},
                                        {"2027-01-11T00:00:00Z", 0},
                                        {0}});
}

static void rules_follow_the_face_of_the_local_clock(void **state)
{
    (void)state;
    assert_rates(BERLIN, "08:00-18:00=1Mbit, Sun 02:15-02:45=2Mbit, Sun 02:30-04:00=3Mbit",
                 (struct expectation[]){{"2027-03-27T06:30:00Z", 0},
                                        {"2027-03-28T06:30:00Z", 1},
                                        {"2027-03-28T00:59:59Z", 0},
                                        {"2027-03-28T01:00:00Z", 3},
                                        {"2027-03-28T02:00:00Z", 0},
                                        {"2027-10-31T00:20:00Z", 2},
                                        {"2027-10-31T01:05:00Z", 0},
                                        {"2027-10-31T01:20:00Z", 2},
                                        {0}});
}

static void assert_refused(const char *text, const char *cause)
{
    struct schedule schedule;
    g_autoptr(GError) error = NULL;

    if (schedule_parse(text, &schedule, &error) || !strstr(error->message, cause))
        fail_msg("\"%s\": %s", text, error ? error->message : "taken");
}

static void an_error_names_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "from 1 to"},
        {"200", "not a rate"},
        {"1,5Mbit", "not a rate"},
        {"1Mbit,", "not a rate"},
        {"Mon=", "not a rate"},
        {"0", "least limit"},
        {"Mon=99kbit", "least limit"},
        {"1Mbit, none", "only one rate"},
        {"Mo-Fr=1Mbit", "not a day"},
        {"Mon-=1Mbit", "not a day"},
        {"=1Mbit", "lacks a day"},
        {"Mon, 8-9=1Mbit", "lacks a day"},
        {"Mon-Fri", "lacks its =RATE"},
        {"Mon, 1Mbit", "lacks its =RATE"},
        {"Mon 08:00-18:00", "lacks its =RATE"},
        {"08:00=1Mbit", "not a span"},
        {"08:60-10:00=1Mbit", "not a span"},
        {"08:00-24:01=1Mbit", "not a span"},
        {"24:00-01:00=1Mbit", "not a span"},
        {"8am-6pm=1Mbit", "not a span"},
        {"08:00-8=1Mbit", "ends when it begins"},
    };
    g_autoptr(GString) many = g_string_new("1Mbit");

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    for (unsigned i = 0; i <= SCHEDULE_RULES_MAX; i++)
        g_string_append(many, ",Mon=1Mbit");
    assert_refused(many->str, "at most 32 rules");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_rule_that_fits_counts_and_else_the_plain_rate),
        cmocka_unit_test(a_span_over_midnight_belongs_to_its_first_day),
        cmocka_unit_test(rules_follow_the_face_of_the_local_clock),
        cmocka_unit_test(an_error_names_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
