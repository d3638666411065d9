/* The mirrors of one volume, run from seeds; see docs/testing.md. */
#include "tests/sim/volume/scenario.h"

#include <setjmp.h>

#include <cmocka.h>

#ifdef __SANITIZE_ADDRESS__
#define SEEDS 600
#else
#define SEEDS 2000
#endif

static void test_copies_converge_and_lose_no_flush(void **state)
{
    (void)state;
    assert_true(seeds_hold_and_reach_all(&volume_scenario, SEEDS));
}

static void test_a_seed_decides_everything(void **state)
{
    (void)state;
    assert_true(seeds_decide_everything(&volume_scenario));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_copies_converge_and_lose_no_flush),
        cmocka_unit_test(test_a_seed_decides_everything),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
