#include "controlplane/task/cascade_findings.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int make_findings(void **state)
{
    *state = g_new(struct findings, 1);
    findings_init(*state);
    return 0;
}

static int free_findings(void **state)
{
    findings_clear(*state);
    g_free(*state);
    return 0;
}

static bool read_report(struct findings *findings, const void *table, size_t length)
{
    struct message message = {MESSAGE_SIDELINE, .table = decoder_over(table, length)};
    bool final;

    return findings_read_report(&message, findings, &final);
}

static void a_report_is_shown_as_one_printable_line(void **state)
{
    static const char TABLE[] = "\1\2\0\0two\nlines\0\x1b[2J\xff";
    struct findings merged;

    assert_true(read_report(*state, TABLE, sizeof(TABLE)));
    findings_init(&merged);
    findings_merge(&merged, *state, "tokyo");

    g_autofree char *line = findings_describe(&merged);

    assert_string_equal(line, "at tokyo, two\\nlines; \\x1b[2J\\xff");
    assert_int_equal(merged.relays, 2);
    findings_clear(&merged);
}

static void a_report_that_is_cut_short_or_runs_on_is_refused(void **state)
{
    static const char TABLE[] = "\1\2\0\0here\0beyond\0";

    for (size_t length = 0; length <= sizeof(TABLE); length++)
        assert_int_equal(read_report(*state, TABLE, length), length == sizeof(TABLE) - 1);
}

static void a_text_past_the_limit_is_refused(void **state)
{
    enum {
        NUMBERS = 4,
        TERMINATORS = 2
    };
    char table[NUMBERS + FINDINGS_TEXT_MAX + 1 + TERMINATORS] = {0};

    memset(table + NUMBERS, 'x', FINDINGS_TEXT_MAX);
    assert_true(read_report(*state, table, sizeof(table) - 1));
    table[NUMBERS + FINDINGS_TEXT_MAX] = 'x';
    assert_false(read_report(*state, table, sizeof(table)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_is_shown_as_one_printable_line),
        cmocka_unit_test(a_report_that_is_cut_short_or_runs_on_is_refused),
        cmocka_unit_test(a_text_past_the_limit_is_refused),
    };

    return cmocka_run_group_tests(tests, make_findings, free_findings);
}
