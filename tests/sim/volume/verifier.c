#include "tests/sim/volume/verifier.h"

#include "tests/sim/volume/history.h"

static struct {
    enum verify_outcome outcome;
    struct site *primary;
    struct site *replica;
    uint64_t reported_to;
    bool *is_left; /* for each piece */
    bool *was_damaged;
} verify;

static void differs(void *context, uint64_t offset, uint64_t length, bool is_left)
{
    (void)context;
    g_assert(verify.outcome == VERIFY_RUNNING);
    trace(verify.primary->name, "VERIFY: %u+%u differs", (unsigned)offset, (unsigned)length);
    if (offset < verify.reported_to || offset + length > plan.size_max) {
        world_fail("false difference: ranges are out of order");
        return;
    }
    verify.reported_to = offset + length;
    for (uint64_t at = offset; at < offset + length; at += plan.geometry.piece) {
        verify.is_left[at / plan.geometry.piece] = is_left;
        if (!verify.was_damaged[at / plan.geometry.piece])
            world_fail("false difference: %s has no damage at %u", verify.replica->name,
                       (unsigned)at);
    }
}

static void ignore_progress(void *context, uint64_t compared_bytes)
{
    (void)context;
    (void)compared_bytes;
}

static void done(void *context, const char *failure)
{
    const cell *ours = drive_cells(&verify.primary->drive);
    const cell *theirs = drive_cells(&verify.replica->drive);

    (void)context;
    g_assert(verify.outcome == VERIFY_RUNNING);
    trace(verify.primary->name, "VERIFY: %s", failure ? failure : "done");
    verify.outcome = failure ? VERIFY_FAILED : VERIFY_DONE;
    world.tallies[TALLY_VERIFY] += !failure;
    for (size_t i = 0; i < plan.size_max / CELL && !failure; i++) {
        if ((ours[i] == DAMAGE) != (theirs[i] == DAMAGE) &&
            !verify.is_left[i * CELL / plan.geometry.piece])
            world_fail("missed damage: a verify of %s leaves it at %zu", verify.replica->name,
                       i * CELL);
    }
}

void verifier_start(struct site *primary, unsigned replica, enum mirror_repair repair)
{
    if (verify.outcome == VERIFY_RUNNING)
        return;
    verify.outcome = VERIFY_FAILED;
    if (!site_is_up(primary) || !primary->tasks[replica].target)
        return;
    trace(primary->name, "VERIFY %s%s", sites.at[replica].name,
          repair == REPAIR_NOTHING ? "" : " and repair");
    verify.outcome = VERIFY_RUNNING;
    verify.primary = primary;
    verify.replica = &sites.at[replica];
    verify.reported_to = 0;
    memset(verify.is_left, 0, plan.size_max / plan.geometry.piece);
    mirror_verify(primary->tasks[replica].target, repair,
                  (struct mirror_verifier){differs, ignore_progress, done, NULL});
    site_called(primary);
}

enum verify_outcome verifier_outcome(void)
{
    return verify.outcome;
}

void verifier_cancel(struct site *primary, unsigned replica)
{
    if (verify.outcome != VERIFY_RUNNING || verify.primary != primary ||
        verify.replica->index != replica)
        return;
    verify.outcome = VERIFY_FAILED;
    mirror_cancel_verify(primary->tasks[replica].target);
}

void verifier_forget(const struct site *site)
{
    if (verify.outcome == VERIFY_RUNNING && verify.primary == site)
        verify.outcome = VERIFY_FAILED;
}

void damage_cell(struct site *site, size_t index)
{
    trace(site->name, "IS DAMAGED at %zu", index * CELL);
    medium_set(&site->drive.image, index, &(cell){DAMAGE});
    verify.was_damaged[index * CELL / plan.geometry.piece] = true;
}

bool is_damaged(const struct site *site)
{
    for (size_t i = 0; i < plan.size_max / CELL; i++) {
        if (drive_cells(&site->drive)[i] == DAMAGE)
            return true;
    }
    return false;
}

void verifier_begin(void)
{
    verify.outcome = VERIFY_FAILED;
    verify.is_left = world_allocate(plan.size_max / plan.geometry.piece);
    verify.was_damaged = world_allocate(plan.size_max / plan.geometry.piece);
}
