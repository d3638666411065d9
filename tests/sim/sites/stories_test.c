/*
 * Races that seeds meet too seldom, each brought about by holding a worker at its worst moment. A
 * seed draws only the delays, and the usual checks judge the outcome. TRACE=1 shows the runs.
 */
#include "tests/sim/sites/moments.h"
#include "tests/sim/sites/network.h"
#include "tests/sim/sites/scenario.h"
#include "tests/sim/sites/user.h"
#include "tests/sim/sites/waits.h"

#include <setjmp.h>

#include <cmocka.h>

enum {
    SEEDS = 20
};

static struct site *const A = &sites.at[0];
static struct site *const B = &sites.at[1];
static struct site *const C = &sites.at[2];

static const struct plan *setting;
static void (*story)(void);
static unsigned climaxes; /* runs that came to the moment that the story is about */

static void start_and_tell(void)
{
    moments_begin();
    for (int site = 0; site < plan.sites; site++)
        site_start(&sites.at[site]);
    story();
    scenario_settle();
}

static void run(void)
{
    plan_follow(setting);
    scenario_perform(start_and_tell);
}

static void tell(void (*script)(void), const struct plan *where)
{
    const struct scenario scenario = {run, .describe = plan_describe};

    story = script;
    setting = where;
    climaxes = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        if (!seed_run(&scenario, seed, g_getenv("TRACE") != NULL))
            fail_msg("replay_main knows no stories: run this program with TRACE=1");
    }
    assert_in_range(climaxes, SEEDS / 4, SEEDS);
}

/* B accepts the sources A and C. */
static struct plan two_sources(enum role role)
{
    return (struct plan){"story",
                         3,
                         {ROLE_SOURCE, role, ROLE_SOURCE},
                         .sends = {[0][1] = true, [2][1] = true},
                         .writers = WRITERS_AT_ONCE};
}

static void delete_the_names_in_turn(void)
{
    user_put(A, "b", ITEM_ABSENT);
    world_run_for(SECONDS(10));
    user_put(A, "a", ITEM_ABSENT);
    climaxes += moments_await(B, MOMENT_STAGING, "a", NULL);
}

static void link_lands_late(void)
{
    user_put(A, "a", ITEM_FILE);
    scenario_settle();
    user_link(A, "a", "b");
    moments_await(B, MOMENT_PUBLISHING, "b", delete_the_names_in_turn);
}

static void test_a_late_link_is_no_change_to_the_other_name(void **state)
{
    (void)state;
    for (enum role role = ROLE_REPLICA; role <= ROLE_WRITABLE; role++)
        tell(link_lands_late, &(struct plan){"story",
                                             2,
                                             {ROLE_SOURCE, role},
                                             .sends[0][1] = true,
                                             .features = 1U << WITH_DELETES});
}

static void displace_the_directory(void)
{
    user_put(C, "a", ITEM_FILE);
    world_run_for(SECONDS(10));
    climaxes++;
}

static void key_is_logged_late(void)
{
    user_put(A, "a", ITEM_DIRECTORY);
    scenario_settle();
    user_put(A, "a/a", ITEM_FILE);
    moments_await(B, MOMENT_FLUSHING, "a/a", displace_the_directory);
}

static void test_a_key_that_goes_with_its_directory_is_no_delete(void **state)
{
    struct plan where = two_sources(ROLE_WRITABLE);

    (void)state;
    tell(key_is_logged_late, &where);
    where.features = 1U << WITH_DELETES;
    tell(key_is_logged_late, &where);
}

static void path_is_cleared_by_another_master(void)
{
    user_put(A, "a", ITEM_DIRECTORY);
    scenario_settle();
    /* So that the file wins over the directory's new time too. */
    C->clock_error = SECONDS(3600);
    user_put(C, "a", ITEM_FILE);
    scenario_settle();
    user_put(A, "a/a", ITEM_FILE);
    world_run_for(SECONDS(10));
    waits_begin_in_calm();
    world_run_for(SECONDS(2));
    user_put(C, "a", ITEM_DIRECTORY);
    world_run_for(SECONDS(60));
    waits_check_complaints();
    climaxes++;
}

static void test_a_source_waits_for_what_is_in_its_path_to_go(void **state)
{
    struct plan where = two_sources(ROLE_REPLICA);

    (void)state;
    tell(path_is_cleared_by_another_master, &where);
}

static void delete_the_directory_at_both(void)
{
    user_put(A, "a", ITEM_ABSENT);
    user_put(B, "a", ITEM_ABSENT);
}

static uint32_t mode_of(const struct site *site, const char *key)
{
    return site->disk->tree.at[slot_of(key)].mode;
}

static void write_outlives_all_attributes(void)
{
    user_put(A, "a", ITEM_DIRECTORY);
    scenario_settle();
    network_partition(B->number, C->number, SECONDS(20));
    user_put(A, "a/a", ITEM_FILE);
    moments_await(B, MOMENT_PUBLISHING, "a/a", delete_the_directory_at_both);
    user_put(B, "a/b", ITEM_FILE);
    scenario_settle();
    climaxes += mode_of(B, "a") == PLACEHOLDER_MODE && mode_of(C, "a") != PLACEHOLDER_MODE;
    user_chmod(B, "a");
    scenario_settle();
    if (mode_of(C, "a") != mode_of(B, "a"))
        world_fail("diverged: the new mode of /a has not reached C");
}

static void test_a_chmod_mends_a_directory_whose_attributes_are_lost(void **state)
{
    (void)state;
    tell(write_outlives_all_attributes, &(struct plan){"story",
                                                       3,
                                                       {ROLE_SOURCE, ROLE_WRITABLE, ROLE_REPLICA},
                                                       .sends = {[0][1] = true, [1][2] = true},
                                                       .writers = WRITERS_AT_ONCE,
                                                       .features = 1U << WITH_DELETES});
}

static void forgotten_key_comes_back_with_a_backup(void)
{
    user_put(A, "a", ITEM_DIRECTORY);
    user_put(A, "a/a", ITEM_FILE);
    scenario_settle();
    site_back_up(B);
    user_put(A, "a", ITEM_FILE);
    scenario_settle();
    user_put(A, "a", ITEM_DIRECTORY);
    scenario_settle();
    site_lose(B, LOSS_ALL_SINCE_BACKUP);
    climaxes++;
}

static void test_a_restored_master_offers_what_its_slave_forgot(void **state)
{
    (void)state;
    tell(forgotten_key_comes_back_with_a_backup,
         &(struct plan){"story",
                        3,
                        {ROLE_SOURCE, ROLE_REPLICA, ROLE_REPLICA},
                        .sends = {[0][1] = true, [1][2] = true}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_late_link_is_no_change_to_the_other_name),
        cmocka_unit_test(test_a_key_that_goes_with_its_directory_is_no_delete),
        cmocka_unit_test(test_a_source_waits_for_what_is_in_its_path_to_go),
        cmocka_unit_test(test_a_chmod_mends_a_directory_whose_attributes_are_lost),
        cmocka_unit_test(test_a_restored_master_offers_what_its_slave_forgot),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
