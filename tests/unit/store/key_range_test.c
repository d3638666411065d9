/* Sets of ranges against a model that has one bit for each key. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "controlplane/store/key_range.h"

/* In byte order. The last is no key, but the end. */
static char *const KEYS[] = {"", "a", "a-", "a/", "a/b", "a0", "b", "z", "\xc3\xa9", "\xff", NULL};

enum {
    KEY_COUNT = G_N_ELEMENTS(KEYS) - 1
};

static void assert_is(const GArray *set, unsigned model)
{
    for (unsigned i = 0; i < KEY_COUNT; i++)
        assert_int_equal(key_ranges_have(set, KEYS[i]), model >> i & 1);
    /* One member for each run of keys, so that none is empty or touches the next. */
    assert_int_equal(set->len, __builtin_popcount(model & ~(model << 1)));
}

static void change(GRand *random, GArray *set, unsigned *model)
{
    int low = g_rand_int_range(random, 0, KEY_COUNT);
    int high = g_rand_int_range(random, low, KEY_COUNT + 1);
    unsigned bits = (1U << high) - (1U << low);

    if (g_rand_boolean(random)) {
        key_ranges_add(set, &(struct key_range){KEYS[low], KEYS[high]});
        *model |= bits;
    } else {
        key_ranges_remove(set, &(struct key_range){KEYS[low], KEYS[high]});
        *model &= ~bits;
    }
    assert_is(set, *model);
}

static void sets_follow_the_model(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    g_autoptr(GArray) one = key_ranges_new();
    g_autoptr(GArray) other = key_ranges_all();
    unsigned of_one = 0;
    unsigned of_other = (1U << KEY_COUNT) - 1;

    (void)state;
    for (unsigned round = 0; round < 5000; round++) {
        change(random, one, &of_one);
        change(random, other, &of_other);

        g_autoptr(GArray) common = key_ranges_common(one, other);

        assert_is(common, of_one & of_other);
    }
}

static void a_set_can_be_changed_by_its_own_member(void **state)
{
    g_autoptr(GArray) set = key_ranges_new();

    (void)state;
    key_ranges_add(set, &(struct key_range){KEYS[1], KEYS[3]});
    key_ranges_add(set, &g_array_index(set, struct key_range, 0));
    assert_is(set, 1U << 1 | 1U << 2);
    key_ranges_remove(set, &g_array_index(set, struct key_range, 0));
    assert_is(set, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_follow_the_model),
        cmocka_unit_test(a_set_can_be_changed_by_its_own_member),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
