#include "controlplane/verify/scope.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static GArray *set_of(char *low, char *high)
{
    GArray *set = key_ranges_new();

    key_ranges_add(set, &(struct key_range){low, high});
    return set;
}

static enum scope_claim claim(const GArray *keys, const char *name, enum item_type type,
                              const char *key)
{
    return scope_claim(keys, &(struct store_lookup){name, .item.type = type}, key);
}

static void a_row_is_claimed_by_the_sources_key(void **state)
{
    g_autoptr(GArray) keys = set_of("b.s", "d/m");

    (void)state;
    assert_int_equal(claim(keys, "b.s", ITEM_FILE, "b.s"), SCOPE_INSIDE);
    assert_int_equal(claim(keys, "d/m", ITEM_FILE, "d/m"), SCOPE_OUTSIDE);
    assert_int_equal(claim(keys, "d/l", ITEM_SYMLINK, "d/l.rclonelink"), SCOPE_INSIDE);
    assert_int_equal(claim(keys, "b", ITEM_SYMLINK, "b.rclonelink"), SCOPE_OUTSIDE);
    assert_int_equal(claim(keys, "c", ITEM_FIFO, ""), SCOPE_INSIDE);
    assert_int_equal(claim(keys, "b", ITEM_DIRECTORY, "b/"), SCOPE_INSIDE);
    assert_int_equal(claim(keys, "a", ITEM_DIRECTORY, "a/"), SCOPE_OUTSIDE);
    assert_int_equal(claim(keys, "d", ITEM_DIRECTORY, "d/"), SCOPE_SHARED);
    assert_int_equal(claim(NULL, "d", ITEM_DIRECTORY, "d/"), SCOPE_INSIDE);
}

static void assert_bounds_cover(unsigned count, size_t key_length, bool is_exact)
{
    g_autoptr(GArray) keys = key_ranges_new();

    for (unsigned i = 0; i < count; i++) {
        g_autofree char *low = g_strdup_printf("%0*u", (int)key_length, 2 * i);
        g_autofree char *high = g_strdup_printf("%0*u", (int)key_length, 2 * i + 1);

        key_ranges_add(keys, &(struct key_range){low, i + 1 < count ? high : NULL});
    }

    struct sheet *sheet = scope_to_sheet(keys);
    g_autoptr(GArray) told = scope_from_sheet(sheet);

    assert_true(scope_is_within(keys, told));
    assert_int_equal(scope_is_within(told, keys), is_exact);
    sheet_free(sheet);
}

static void bounds_that_do_not_fit_a_sheet_are_widened(void **state)
{
    (void)state;
    assert_bounds_cover(0, 4, true);
    assert_bounds_cover(SHEET_ROWS / 2, 4, true);
    assert_bounds_cover(SHEET_ROWS / 2 + 1, 4, false);
    assert_bounds_cover(10, KEY_MAX, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_is_claimed_by_the_sources_key),
        cmocka_unit_test(bounds_that_do_not_fit_a_sheet_are_widened),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
