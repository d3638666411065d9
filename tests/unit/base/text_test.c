#include "controlplane/base/error.h"
#include "controlplane/base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void escapes_what_a_terminal_would_obey(void **state)
{
    static const char *const cases[][2] = {
        {"plain", "plain"},
        {"caf\xc3\xa9 \xe6\x9d\xb1\xe4\xba\xac", "caf\xc3\xa9 \xe6\x9d\xb1\xe4\xba\xac"},
        {"a\\b", "a\\\\b"},
        {"a\nb\tc\r", "a\\nb\\x09c\\x0d"},
        {"\x1b[2J\x7f", "\\x1b[2J\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* a C1 control */
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"}, /* right-to-left mark */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"}, /* line separator */
        {"\xff\xc0\xaf", "\\xff\\xc0\\xaf"}, /* invalid, and overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
        {"cut \xe6\x9d", "cut \\xe6\\x9d"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = text_escape(cases[i][0]);
        assert_string_equal(text, cases[i][1]);
    }
}

static void any_bytes_come_back_unchanged(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    (void)state;
    for (int round = 0; round < 20000; round++) {
        char bytes[9] = {0};
        for (size_t i = 0; i + 1 < sizeof bytes; i++)
            bytes[i] = g_rand_boolean(random) ? "\\nx0\xe2\x80"[g_rand_int_range(random, 0, 6)]
                                              : (char)g_rand_int_range(random, 1, 256);

        g_autofree char *text = text_escape(bytes);
        g_autofree char *again = text_printable(text);
        g_autofree char *back = text_unescape(text);
        assert_true(g_utf8_validate(text, -1, NULL));
        assert_string_equal(again, text);
        assert_string_equal(back, bytes);
    }
}

static void refuses_broken_escapes(void **state)
{
    static const char *const broken[] = {"\\", "a\\q", "\\x", "\\x4", "\\x4g", "\\x00"};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(broken); i++)
        assert_null(text_unescape(broken[i]));
}

static void an_error_is_one_line(void **state)
{
    g_autoptr(GError) error = NULL;

    (void)state;
    assert_false(error_set(&error, "cannot read %s", "a\nb\xff"));
    assert_string_equal(error->message, "cannot read a\\nb\\xff");
    assert_false(error_set(NULL, "nobody asks"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_what_a_terminal_would_obey),
        cmocka_unit_test(any_bytes_come_back_unchanged),
        cmocka_unit_test(refuses_broken_escapes),
        cmocka_unit_test(an_error_is_one_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
