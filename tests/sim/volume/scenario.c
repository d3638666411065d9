#include "tests/sim/volume/scenario.h"

#include "tests/sim/volume/client.h"
#include "tests/sim/volume/judge.h"
#include "tests/sim/volume/lines.h"
#include "tests/sim/volume/rig.h"
#include "tests/sim/volume/troubles.h"
#include "tests/sim/volume/verifier.h"

/* Mostly short, so that one trouble meets the recovery from the last. */
static void work_a_while(void)
{
    clients_work(roll_percent(15) ? 0 : 1 + roll_below(16));
    if (roll_percent(35))
        rig_run_briefly(100);
    else
        world_run_for(roll_percent(50) ? roll_delay(SECONDS(4)) : roll_below(MILLISECONDS(400)));
}

static void storm(void)
{
    for (unsigned troubles = 1 + roll_below(10); troubles > 0 && !world.failure; troubles--) {
        work_a_while();
        if (roll_percent(30))
            rig_tend();
        if (!world.failure)
            trouble_strike();
    }
    work_a_while();
    troubles_end();
    rig_settle();
}

static bool has_verify_ended(const void *context)
{
    (void)context;
    return verifier_outcome() != VERIFY_RUNNING;
}

static void verify_under_writes(struct site *primary, const struct site *replica,
                                enum mirror_repair repair)
{
    clients_work(roll_below(20));
    world_run_for(roll_delay(MILLISECONDS(100)));
    verifier_start(primary, replica->index, repair);
    rig_await(has_verify_ended, NULL, "a verify");
    if (verifier_outcome() != VERIFY_DONE)
        world_fail("needless error: a verify of %s fails", replica->name);
}

static void mend_replica(struct site *primary, struct site *replica)
{
    for (unsigned cells = 1 + roll_below(4); cells > 0; cells--)
        damage_cell(replica, roll_below(primary->status.copy.size / CELL));
    verify_under_writes(primary, replica, REPAIR_NOTHING);
    if (roll_percent(30)) {
        verifier_start(primary, replica->index, REPAIR_FORCED);
        world_run_for(roll_delay(MILLISECONDS(200)));
        site_crash(replica, true);
        rig_settle();
    }
    verify_under_writes(primary, replica, REPAIR_PROVEN);
    verify_under_writes(primary, replica, REPAIR_FORCED);
    if (is_damaged(replica))
        world_fail("missed damage: a forced repair of %s leaves it", replica->name);
    world.tallies[TALLY_REPLICA_MENDED]++;
}

/* The verify may then give up on the block, but must not put the old content back. */
static void overwrite_during_verify(struct site *primary, const struct site *replica, size_t first,
                                    size_t cells)
{
    verifier_start(primary, replica->index, REPAIR_PROVEN);
    rig_run_briefly(10 * plan.size / plan.geometry.block);
    client_submit(primary, VOLUME_WRITE, first, cells);
    rig_await(has_verify_ended, NULL, "a verify");
}

/* A record can tell of damage only within its block's last write. */
static void mend_primary(struct site *primary, const struct site *replica)
{
    size_t block_cells = plan.geometry.block / CELL;
    size_t index = roll_below(primary->status.copy.size / CELL);
    size_t first = index - index % block_cells;
    size_t end = MIN(first + block_cells, primary->status.copy.size / CELL);

    clients_spare(index / block_cells);
    client_submit(primary, VOLUME_WRITE, index, 1 + roll_below(end - index));
    rig_settle();
    damage_cell(primary, index);
    if (roll_percent(50))
        overwrite_during_verify(primary, replica, first, end - first);
    else
        verify_under_writes(primary, replica, index % 2 ? REPAIR_PROVEN : REPAIR_FORCED);
    if (is_damaged(replica))
        world_fail("spread damage: %s takes it from the primary", replica->name);
    world.tallies[TALLY_PRIMARY_MENDED]++;
}

/* A recovery that begins again finds a write that it had repaired, with the right version. */
static void mend_by_recovery(struct site *primary, struct site *replica)
{
    size_t index = roll_below(primary->status.copy.size / CELL);

    lines_partition(1U << replica->index);
    world_run_for(SECONDS(2));
    client_submit(primary, VOLUME_WRITE, index, 1);
    world_run_for(SECONDS(2));
    lines_partition(0);

    uint64_t changes = replica->drive.changes;
    int64_t until = world.now + SECONDS(2);

    while (replica->drive.changes == changes && world_step(until))
        continue;
    lines_partition(1U << replica->index);
    world_run_for(SECONDS(2));
    if (!replica->status.copy.consistent && replica->drive.changes != changes) {
        damage_cell(replica, index);
        world.tallies[TALLY_MENDED_BY_RECOVERY]++;
    }
    lines_partition(0);
    rig_settle();
    if (is_damaged(replica))
        world_fail("missed damage: a recovery takes a write of %s on trust", replica->name);
}

static void damage_and_mend(void)
{
    struct site *primary = rig_served();
    struct site *replica = site_drawn();
    /* Being dropped for its lag would end a verify. */
    bool may_lag = plan.of[replica->index].async && plan.backlog_max < AMPLE;

    if (may_lag || primary->tasks[replica->index].state != TARGET_IN_SYNC)
        return;
    if (roll_percent(40))
        mend_replica(primary, replica);
    else if (roll_percent(50))
        mend_by_recovery(primary, replica);
    else
        mend_primary(primary, replica);
    rig_settle();
}

/* Nothing is in doubt at rest, so a failure then costs neither reads nor writes. */
static void restart_at_rest(void)
{
    uint64_t operations = sites.image_operations;

    for (unsigned i = 0; i < plan.copies; i++) {
        if (roll_percent(50))
            site_stop(&sites.at[i]);
        else
            site_crash(&sites.at[i], true);
    }
    rig_settle();
    if (sites.image_operations != operations)
        world_fail("needless work: a restart at rest reads or writes an image");
}

static void run(void)
{
    plan_draw();
    rig_begin();
    if (roll_percent(50))
        world_run_for(MILLISECONDS(500));
    for (unsigned i = 0; i < plan.storms && !world.failure; i++)
        storm();
    if (plan.has_damage && !world.failure)
        damage_and_mend();
    if (roll_percent(20) && !world.failure)
        restart_at_rest();
    rig_end();
}

const struct scenario volume_scenario = {run, plan_describe, tally_names, TALLIES};
