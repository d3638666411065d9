#include "controlplane/config/paths.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const struct store_config store = {.name = "media", .location = "/srv/media"};

static void finds_the_key(void **state)
{
    static const char *const cases[][2] = {
        {"a/b", "a/b"},
        {"./a//b/", "a/b"},
        {".", ""},
        {"", ""},
        {"\xff\n\\", "\xff\n\\"},
        {"/srv/media", ""},
        {"//srv/./media/a/", "a"},
        {"srv/media/a", "srv/media/a"},
        {"..a/.spate", "..a/.spate"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *key = config_key_of(&store, cases[i][0], NULL);

        assert_non_null(key);
        assert_string_equal(key, cases[i][1]);
    }
}

static void refuses_what_is_no_key(void **state)
{
    g_autofree char *long_name = g_strnfill(CONFIG_PATH_MAX + 1, 'a');
    const char *const paths[] = {"/",      "/a",     "/srv/media2/a",    "/srv/media/../a", "..",
                                 "a/../b", ".spate", "./.spate/history", long_name};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(config_key_of(&store, paths[i], &error));
        assert_non_null(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_key),
        cmocka_unit_test(refuses_what_is_no_key),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
