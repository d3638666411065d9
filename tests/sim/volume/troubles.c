#include "tests/sim/volume/troubles.h"

#include "controlplane/volume/mirror/epochs.h"
#include "tests/sim/volume/client.h"
#include "tests/sim/volume/judge.h"
#include "tests/sim/volume/lines.h"
#include "tests/sim/volume/orders.h"
#include "tests/sim/volume/rig.h"
#include "tests/sim/volume/verifier.h"

static void cut_power(struct site *site)
{
    site_crash(site, true);
}

static void kill_daemon(struct site *site)
{
    site_crash(site, false);
}

static void black_out(struct site *site)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        if (i == site->index || roll_percent(80))
            site_crash(&sites.at[i], true);
    }
}

static void aim_crashes(struct site *site)
{
    sites.aimed_crashes = 1 + roll_below(3);
    if (roll_percent(50))
        site_crash(site, true);
}

static void break_lines(struct site *site)
{
    lines_break(site);
}

static void part_or_heal(struct site *site)
{
    lines_partition(roll_percent(40) ? 0 : 1U << site->index | 1U << roll_below(plan.copies));
}

static void fail_disk(struct site *site)
{
    site->drive.fails_after = 1 + roll_below(12);
}

static bool is_down(const void *site)
{
    return !((const struct site *)site)->mirror;
}

/* Now and then so often that its first epochs are forgotten. */
static void restart(struct site *site)
{
    bool is_restless = site->status.served && roll_percent(3);

    if (is_restless)
        judge_forgetting_epochs();
    for (unsigned i = 0; is_restless && i < EPOCHS_MAX && !world.failure; i++) {
        site_crash(site, false);
        site_start(site);
        world_run_for(8 * site->drive.delay);
    }
    world.tallies[TALLY_EPOCHS_FORGOTTEN] += is_restless;
    site_stop(site);
}

static void alter_image(struct site *site, uint64_t size)
{
    size_t first = roll_below(plan.size / CELL);
    size_t cells = 1 + roll_below(size / CELL - first);
    struct write *write = &(struct write){history_moment(), .is_zero = roll_percent(30)};

    trace(site->name, "IS ALTERED at %zu+%zu", first * CELL, cells * CELL);
    if (site->is_primary) {
        judge_altering_primary(site);
        write = reign_write(judge_reign(site), first, cells, write->is_zero);
        write->answered = write->id;
        reign_flush(judge_reign(site), write->id, NULL);
    }
    for (size_t i = first; i < first + cells; i++)
        medium_set(&site->drive.image, i, &(cell){write_value(write, i)});
    site->drive.is_altered = true;
    world.tallies[TALLY_ALTERED]++;
}

static bool are_orders_pending(void)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        if (orders_are_pending(&sites.at[i]))
            return true;
    }
    return false;
}

/* Only a clean stop lets a disk tell. Some copy has to stay consistent, so another one is served.
 */
static void alter_while_closed(struct site *site)
{
    struct copy_status copy = site->status.copy;

    if (!site_is_up(site) || !rig_served() || judge_has_seen_force() || are_orders_pending() ||
        copy.epoch == 0)
        return;
    site->stays_down = true;
    site_stop(site);
    rig_await(is_down, site, "a copy to stop");
    world_run_for(SECONDS(2)); /* until its primary knows */
    if (site->has_closed_cleanly && !world.failure)
        alter_image(site, copy.size);
    site->stays_down = false;
    site_start(site);
}

/* The new part of a device holds anything. */
static void enlarge_device(struct drive *drive, uint64_t size)
{
    for (; drive->disk.size < size; drive->disk.size += CELL)
        medium_set(&drive->image, drive->disk.size / CELL,
                   &(cell){history_junk(drive->disk.size / CELL)});
}

static void grow(struct site *site)
{
    site = rig_served();
    if (!site || site->status.copy.size == plan.size_max)
        return;

    uint64_t size = site->status.copy.size + VOLUME_SECTOR;

    if (!site->drive.disk.can_grow && roll_percent(70))
        enlarge_device(&site->drive, size);
    order_give(site, ORDER_GROW, size);
}

static void change_task(struct site *site)
{
    unsigned change = roll_below(4);

    clients_work(16);
    rig_run_briefly(100);

    struct site *primary = rig_served();

    if (primary) {
        client_submit(primary, VOLUME_FLUSH, 0, 0);
        rig_run_briefly(4);
    }
    if (change <= 1)
        plan.of[site->index].async ^= true;
    else if (change == 2)
        site->is_paused ^= true;
    else
        plan.min_copies = 1 + roll_below(3);
    trace(site->name, "TASK is %s%s, min-copies %u", plan.of[site->index].async ? "async" : "sync",
          site->is_paused ? ", paused" : "", plan.min_copies);
    world.tallies[TALLY_TASK_CHANGED]++;
    sites_configure();
}

/* The promotion may come too early, or go to a copy that was not drained. */
static void switch_over(struct site *site)
{
    struct site *primary = rig_served();

    if (primary && roll_percent(90)) {
        order_give(primary, ORDER_DEMOTE, 0);
        if (roll_percent(30)) {
            rig_run_briefly(30);
            site_crash(primary, true);
        }
        world_run_for(roll_percent(70) ? MILLISECONDS(300) : roll_delay(MILLISECONDS(300)));
    }
    if (!site->is_primary)
        order_give(site, ORDER_PROMOTE, 0);
}

/* What it has just promised is then least likely to be in its stored state. */
static void isolate_and_cut_after_a_flush(struct site *primary)
{
    uint64_t flushes = world.tallies[TALLY_FLUSH] + 1 + roll_below(2);
    int64_t until = world.now + SECONDS(2);

    lines_partition(1U << primary->index);
    world_run_for(roll_delay(SECONDS(2)));
    clients_work(16);
    while (world.tallies[TALLY_FLUSH] < flushes && world_step(until))
        continue;
    site_crash(primary, true);
}

static void fail_over(struct site *site)
{
    struct site *primary = rig_served();

    if (primary && roll_percent(30))
        isolate_and_cut_after_a_flush(primary);
    else if (primary && roll_percent(40))
        site_crash(primary, true);
    if (roll_percent(50))
        lines_partition(1U << (primary && roll_percent(50) ? primary : site)->index);
    world_run_for(roll_delay(SECONDS(2)));
    if (!site->is_primary)
        order_give(site, ORDER_FORCE, 0);
    else if (site != primary)
        order_give(site, roll_percent(70) ? ORDER_DEMOTE : ORDER_DISCARD, 0);
}

static void verify_or_cancel(struct site *site)
{
    struct site *primary = rig_served();

    if (!primary)
        return;
    verifier_cancel(primary, site->index);
    verifier_start(primary, site->index, roll_percent(50) ? REPAIR_PROVEN : REPAIR_NOTHING);
}

void trouble_strike(void)
{
    static void (*const strikes[TROUBLES])(struct site *) = {
        [TROUBLE_POWER_CUT] = cut_power,
        [TROUBLE_KILL] = kill_daemon,
        [TROUBLE_STOP] = restart,
        [TROUBLE_BLACKOUT] = black_out,
        [TROUBLE_AIMED_CRASH] = aim_crashes,
        [TROUBLE_LINE] = break_lines,
        [TROUBLE_PARTITION] = part_or_heal,
        [TROUBLE_DISK_ERROR] = fail_disk,
        [TROUBLE_ALTERATION] = alter_while_closed,
        [TROUBLE_GROWTH] = grow,
        [TROUBLE_TASK] = change_task,
        [TROUBLE_SWITCHOVER] = switch_over,
        [TROUBLE_FAILOVER] = fail_over,
        [TROUBLE_VERIFY] = verify_or_cancel,
    };
    enum trouble trouble;

    do
        trouble = roll_below(TROUBLES);
    while (!plan_has(trouble));
    strikes[trouble](site_drawn());
}

void troubles_end(void)
{
    trace("", "CALM");
    sites.aimed_crashes = 0;
    lines_partition(0);
    for (unsigned i = 0; i < plan.copies; i++) {
        sites.at[i].drive.fails_after = 0;
        sites.at[i].is_paused = false;
    }
    sites_configure();
}
