/* The replication code of several sites, run from seeds; see docs/testing.md. */
#include "tests/sim/sites/scenario.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

#ifdef __SANITIZE_ADDRESS__
#define SEEDS 500
#else
#define SEEDS 5000
#endif

static void test_sites_converge_and_lose_no_write(void **state)
{
    (void)state;
    memset(world.tallies, 0, sizeof(world.tallies));
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        assert_true(scenario_run(seed, false));
    for (enum tally tally = 0; tally < TALLIES; tally++) {
        printf("%9" G_GUINT64_FORMAT " %s\n", world.tallies[tally], tally_name(tally));
        if (world.tallies[tally] == 0)
            fail_msg("no seed had any %s", tally_name(tally));
    }
}

/* In the other order the second time, so that nothing may carry over from one run to the next. */
static void test_a_seed_decides_everything(void **state)
{
    uint64_t digests[40];

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(digests); i++) {
        scenario_run(i + 1, false);
        digests[i] = world.digest;
        assert_true(i == 0 || digests[i] != digests[i - 1]);
    }
    for (size_t i = G_N_ELEMENTS(digests); i-- > 0;) {
        scenario_run(i + 1, false);
        assert_int_equal(world.digest, digests[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sites_converge_and_lose_no_write),
        cmocka_unit_test(test_a_seed_decides_everything),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
