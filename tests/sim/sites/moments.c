#include "tests/sim/sites/moments.h"

#include "tests/sim/sites/threads.h"
#include "tests/sim/sites/user.h"

static unsigned crashes_left;
static unsigned changes_left;

#define AMBUSH_PATIENCE SECONDS(10)

struct ambush {
    const struct site *site;
    enum moment moment;
    int slot;
    void (*meanwhile)(void);
};

static struct ambush *awaited;

bool moments_await(const struct site *site, enum moment moment, const char *key,
                   void (*meanwhile)(void))
{
    struct ambush ambush = {site, moment, slot_of(key), meanwhile};
    int64_t deadline = world.now + AMBUSH_PATIENCE;

    awaited = &ambush;
    while (awaited && world_step(deadline))
        continue;
    return g_steal_pointer(&awaited) == NULL;
}

static bool is_awaited(enum moment moment, int slot)
{
    return awaited && awaited->site == sites.running->site && awaited->moment == moment &&
           awaited->slot == slot;
}

void moments_begin(void)
{
    crashes_left = plan_has(WITH_CRASHES) ? 1 + roll_below(4) : 0;
    changes_left = plan_has(WITH_AIMED_WRITES) ? plan.changes : 0;
}

void moment_of_crash(enum moment moment)
{
    static const unsigned per_mille[] = {
        [MOMENT_STAGING] = 3,   [MOMENT_PREPARING] = 5,  [MOMENT_PUBLISHING] = 10,
        [MOMENT_FLUSHING] = 10, [MOMENT_RELEASING] = 10, [MOMENT_RECOVERING] = 60,
        [MOMENT_SYNCING] = 5,   [MOMENT_LOOKING] = 1,    [MOMENT_CHECKPOINTING] = 400,
    };

    if (sites.calm || sites.running->is_dead || crashes_left == 0 ||
        roll_below(1000) >= per_mille[moment])
        return;
    crashes_left--;
    if (moment <= MOMENT_RECOVERING)
        world.tallies[TALLY_CRASH_STAGING + moment]++;
    site_end(sites.running->site, roll_percent(50) ? ENDING_KILL : ENDING_POWER_CUT);
}

void moment(enum moment moment, int slot)
{
    struct daemon *daemon = sites.running;

    if (!threads_in_job() || daemon->is_dead || world.failure)
        return;
    if (is_awaited(moment, slot)) {
        const struct ambush *ambush = g_steal_pointer(&awaited);

        if (ambush->meanwhile)
            threads_hold(ambush->meanwhile);
        return;
    }
    if (!sites.calm && slot != NO_SLOT && changes_left > 0 &&
        roll_percent(moment == MOMENT_LOOKING ? 2 : 4) && user_may_change(daemon->site)) {
        changes_left--;
        world.tallies[TALLY_AIMED_WRITE] += user_change(daemon->site, slot);
    }
    moment_of_crash(moment);
    /* A job that yields could not go on before one that is held on top of its stack. */
    if (!awaited && roll_percent(10))
        threads_yield();
}
