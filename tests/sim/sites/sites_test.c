/* The replication code of several sites, run from seeds; see docs/testing.md. */
#include "tests/sim/sites/scenario.h"

#include <setjmp.h>

#include <cmocka.h>

#ifdef __SANITIZE_ADDRESS__
#define SEEDS 500
#else
#define SEEDS 5000
#endif

static void test_sites_converge_and_lose_no_write(void **state)
{
    (void)state;
    assert_true(seeds_hold_and_reach_all(&sites_scenario, SEEDS));
}

static void test_a_seed_decides_everything(void **state)
{
    (void)state;
    assert_true(seeds_decide_everything(&sites_scenario));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sites_converge_and_lose_no_write),
        cmocka_unit_test(test_a_seed_decides_everything),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
