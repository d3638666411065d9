#include "tests/sim/sites/scenario.h"

#include "tests/sim/sites/hints.h"
#include "tests/sim/sites/ledger.h"
#include "tests/sim/sites/moments.h"
#include "tests/sim/sites/network.h"
#include "tests/sim/sites/user.h"
#include "tests/sim/sites/verdict.h"
#include "tests/sim/sites/waits.h"

#include <malloc.h>

/* Longer than the longest pause between tries of a parked key. */
#define SILENCE SECONDS(40)
/* For the answers to the last change. */
#define AFTERMATH SECONDS(9)
#define PATIENCE SECONDS(900)
#define LONGEST_PARTITION SECONDS(20)

enum {
    TURNS = 3
};

static struct site *any_site(void)
{
    return &sites.at[roll_below(plan.sites)];
}

static void strike(void)
{
    struct site *site = any_site();
    struct site *other = any_site();

    if (plan_has(WITH_PARTITIONS) && site != other && roll_percent(30))
        network_partition(site->number, other->number, roll_delay(LONGEST_PARTITION));
    if (plan_has(WITH_CRASHES) && roll_percent(8))
        site_end(site, roll_below(ENDING_POWER_CUT + 1));
    if (plan_has(WITH_LOST_STATE) && roll_percent(30))
        site_back_up(other);
    if (plan_has(WITH_LOST_STATE) && roll_percent(10))
        site_lose(site, roll_below(LOSS_ALL_SINCE_BACKUP + 1));
    if (plan_has(WITH_WRONG_CLOCKS) && roll_percent(5)) {
        site->clock_error += roll_percent(50) ? SECONDS(3600) : -SECONDS(3600);
        trace(site->name, "ITS CLOCK JUMPS");
        world.tallies[TALLY_CLOCK_JUMP]++;
    }
    if (plan_has(WITH_WAITS) && roll_percent(25))
        waits_begin(roll_percent(70) && ledger.last_writer >= 0 ? &sites.at[ledger.last_writer]
                                                                : site);
}

static void change_some_tree(void)
{
    struct site *site = any_site();

    while (!user_may_change(site))
        site = any_site();
    user_change(site, NO_SLOT);
}

static void run_until_quiet(void)
{
    int64_t deadline = world.now + PATIENCE;

    sites.last_news = world.now;
    while (!world.failure && world.now < sites.last_news + SILENCE) {
        world_run_for(sites.last_news + SILENCE - world.now);
        if (world.now > deadline)
            world_fail("restless: trees or oplogs keep changing");
    }
}

static void rescan(const struct site *site)
{
    trace(site->name, "RESCAN");
    steward_rescan(site_steward(site));
}

/* No feed tells of what was done by hand in a replica, or through a name that nobody saw. */
void scenario_settle(void)
{
    bool rescanned = false;

    trace("", "ALL IS CALM");
    sites.calm = true;
    if (plan_has(WITH_WAITS))
        waits_begin_in_calm();
    run_until_quiet();
    waits_check_complaints();
    for (struct site *site = sites.at; site < sites.at + plan.sites && !world.failure; site++) {
        if (!site_steward(site)) {
            world_fail("stuck: %s does not stop", site->name);
        } else if (ledger.hand_made[site->number] != 0 || hints_are_in_doubt(site->disk->feed)) {
            rescan(site);
            rescanned = true;
        }
    }
    if (rescanned)
        run_until_quiet();
    /* A parked key may just have had its last try. */
    if (network_last_message_of_all() > world.now - SILENCE + AFTERMATH)
        run_until_quiet();
    if (!world.failure)
        verdict_check(world.now - SILENCE + AFTERMATH);
}

static void take_turn(unsigned writers, unsigned changes)
{
    users_work_at(writers);
    moments_begin();
    sites.calm = false;
    for (unsigned i = 0; i < changes && !world.failure; i++) {
        change_some_tree();
        world_run_for(roll_delay(plan.longest_pause));
        strike();
        world_run_for(roll_delay(plan.longest_pause));
    }
    world_run_for(roll_delay(SECONDS(4)));
    scenario_settle();
}

/* Only sites that hear of each other's changes can take turns. */
static unsigned draw_writers(void)
{
    unsigned writers = 0;

    for (int site = 0; site < plan.sites && plan.writers != WRITERS_LONE; site++) {
        if (plan.roles[site] != ROLE_REPLICA &&
            (plan.writers == WRITERS_AT_ONCE || plan.reaches[site][0]))
            writers |= 1U << site;
    }
    while (plan.writers == WRITERS_IN_TURN && __builtin_popcount(writers) > 1)
        writers &= ~(1U << roll_below(plan.sites));
    return writers ? writers : 1;
}

/*
 * What Spate has landed must not pass for a user's change later on. A store without a task may have
 * minted a file that was gone by then: it is reading it for an offer that finds that out.
 */
static void expect_no_news(void)
{
    int64_t last_news = sites.last_news;

    for (int site = 0; site < plan.sites; site++) {
        if (plan.roles[site] != ROLE_REPLICA && sites.at[site].config->tasks->len > 0)
            rescan(&sites.at[site]);
    }
    world_run_for(SECONDS(5));
    if (sites.last_news != last_news)
        world_fail("late news: a scan finds a change after all had settled");
}

static void play(void)
{
    unsigned turns = plan.writers == WRITERS_IN_TURN ? TURNS : 1 + roll_below(2);
    unsigned writers = draw_writers();

    users_work_at(writers);
    for (unsigned before_start = roll_below(4); before_start > 0; before_start--)
        change_some_tree();
    for (int site = 0; site < plan.sites; site++)
        site_start(&sites.at[site]);
    for (unsigned turn = 0; turn < turns && !world.failure; turn++) {
        take_turn(writers, plan.changes / turns + 1);
        writers = draw_writers();
    }
    if (!world.failure)
        expect_no_news();
}

void scenario_perform(void (*script)(void))
{
    /* A catalog's large table of bits is hardly touched, so fresh pages cost less than clearing. */
    mallopt(M_MMAP_THRESHOLD, 1024 * 1024);
    mallopt(M_TRIM_THRESHOLD, 256 * 1024 * 1024);
    ledger_begin();
    network_begin();
    sites_begin();
    script();
    if (world.tracing)
        verdict_print_trees();
    sites_end();
    network_end();
    ledger_end();
}

static void run(void)
{
    plan_draw();
    scenario_perform(play);
}

const struct scenario sites_scenario = {run, plan_describe, tally_names, TALLIES};
