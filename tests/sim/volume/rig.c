#include "tests/sim/volume/rig.h"

#include "tests/sim/volume/client.h"
#include "tests/sim/volume/judge.h"
#include "tests/sim/volume/lines.h"
#include "tests/sim/volume/orders.h"
#include "tests/sim/volume/verifier.h"

#define PATIENCE SECONDS(300)
#define GLANCE MILLISECONDS(100)
#define SILENCE SECONDS(1)

/* Runs of data and of holes. */
static void fill_with_junk(struct site *site)
{
    bool is_hole = roll_percent(50);

    for (size_t i = 0; i < site->drive.disk.size / CELL; i++) {
        is_hole ^= roll_percent(8);
        if (!is_hole)
            medium_set(&site->drive.image, i, &(cell){history_junk(i)});
    }
}

void rig_begin(void)
{
    history_clear();
    lines_begin();
    clients_begin();
    orders_begin();
    verifier_begin();
    sites_begin();
    for (unsigned i = 0; i < plan.copies; i++) {
        if (i == 0 ? plan.has_content : plan.of[i].overwrite) {
            fill_with_junk(&sites.at[i]);
            world.tallies[i == 0 ? TALLY_EXISTING_IMAGE : TALLY_OVERWRITE]++;
        }
    }
    judge_begin();
    for (unsigned i = 0; i < plan.copies; i++)
        site_start(&sites.at[i]);
}

void rig_end(void)
{
    sites_end();
}

struct site *rig_served(void)
{
    for (unsigned i = 0, first = roll_below(plan.copies); i < plan.copies; i++) {
        struct site *site = &sites.at[(first + i) % plan.copies];

        if (site_is_up(site) && site->status.served)
            return site;
    }
    return NULL;
}

static void trace_all(void)
{
    for (unsigned i = 0; i < plan.copies && world.tracing; i++) {
        const struct site *site = &sites.at[i];
        const char *reason = site->mirror ? mirror_status(site->mirror).reason : "down";

        trace(site->name, "role %d, epoch %u, watermark %u of %u, %u requests: %s",
              site->status.role, (unsigned)site->status.copy.epoch,
              (unsigned)site->status.copy.watermark, (unsigned)site->status.sequence,
              client_pending(site), reason ? reason : "well");
        trace(site->name, "%u regions, %s, its targets in states %d %d %d %d",
              site->status.active_regions, site->status.connected ? "connected" : "alone",
              site->tasks[0].state, site->tasks[1].state, site->tasks[2].state,
              site->tasks[3].state);
        history_trace_image(site->name, drive_cells(&site->drive), site->drive.disk.size);
    }
}

void rig_run_briefly(unsigned events_max)
{
    int64_t until = world.now + SECONDS(1);

    for (unsigned events = roll_below(events_max); events > 0 && world_step(until); events--)
        continue;
}

void rig_await(bool (*holds)(const void *context), const void *context, const char *what)
{
    for (int64_t until = world.now + PATIENCE; !world.failure && !holds(context);) {
        if (world.now > until) {
            trace_all();
            world_fail("stuck: waiting for %s", what);
        }
        world_run_for(GLANCE);
    }
}

static bool is_fitter(const struct site *site, const struct site *other)
{
    const struct mirror_status *a = &site->status;
    const struct mirror_status *b = &other->status;

    if (a->copy.consistent != b->copy.consistent)
        return a->copy.consistent;
    if (a->copy.epoch != b->copy.epoch)
        return a->copy.epoch > b->copy.epoch;
    return a->promotable > b->promotable;
}

static void find_a_primary(void)
{
    struct site *best = site_drawn();

    for (unsigned i = 0; i < plan.copies; i++) {
        struct site *site = &sites.at[i];

        if (site->is_primary || !site_is_up(site) || orders_are_pending(site))
            return;
        if (is_fitter(site, best))
            best = site;
    }
    order_give(best, best->status.promotable ? ORDER_PROMOTE : ORDER_FORCE, 0);
}

static bool can_hold(const struct site *site, uint64_t size)
{
    return site->drive.disk.can_grow || site->drive.disk.size >= size;
}

static uint64_t size_needed_by(const struct site *site)
{
    if (site->drive.disk.can_grow)
        return site->drive.disk.size;
    return site->status.copy.epoch > 0 ? site->status.copy.size : 0;
}

/* Nothing shrinks, so a copy that was promoted before a growth reached it has to grow itself. */
static void match_sizes(struct site *primary)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        uint64_t size = size_needed_by(&sites.at[i]);

        if (size > primary->status.copy.size && can_hold(primary, size))
            order_give(primary, ORDER_GROW, size);
    }
}

void rig_tend(void)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        struct site *site = &sites.at[i];

        if (!site_is_up(site))
            continue;
        orders_remind(site);
        if (site->status.role == COPY_FAILED || site->drive.has_failed) {
            if (roll_percent(50))
                site_stop(site);
            else
                site_crash(site, true);
        } else if (site->status.role == COPY_FENCED) {
            order_give(site, ORDER_DEMOTE, 0);
        } else if (site->status.role == COPY_BLOCKED) {
            order_give(site, ORDER_DISCARD, 0);
        } else if (site->status.served) {
            match_sizes(site);
        }
    }
    find_a_primary();
}

static bool is_left_out(const struct site *site, const struct site *primary)
{
    return !can_hold(site, primary->status.copy.size) || !can_hold(primary, size_needed_by(site));
}

static bool is_at_rest(const struct site *site, const struct site *primary)
{
    if (!site_is_up(site) || orders_are_pending(site) || site->drive.flights->len > 0)
        return false;
    if (site == primary)
        return client_pending(site) == 0 && site->status.active_regions == 0 &&
               site->status.copy.watermark == site->status.sequence;
    if (is_left_out(site, primary))
        return !site->is_primary;
    return primary->tasks[site->index].state == TARGET_IN_SYNC && site->status.copy.consistent &&
           site->status.connected && site->status.active_regions == 0 &&
           site->status.copy.watermark == primary->status.copy.watermark;
}

static bool has_settled(const void *context)
{
    struct site *primary = rig_served();
    bool is_settled = primary;
    bool is_any_left_out = false;

    (void)context;
    for (unsigned i = 0; i < plan.copies && primary; i++) {
        is_settled &= is_at_rest(&sites.at[i], primary);
        is_any_left_out |= is_left_out(&sites.at[i], primary);
    }
    if (is_any_left_out && plan.min_copies > 1) {
        plan.min_copies = 1;
        sites_configure();
    }
    if (!is_settled)
        rig_tend();
    /* A copy that is left out is called again and again. */
    return is_settled && verifier_outcome() != VERIFY_RUNNING &&
           (is_any_left_out || (!lines_are_busy() && world.now - sites.last_activity > SILENCE));
}

static void compare_with(const struct site *primary)
{
    const cell *wanted = drive_cells(&primary->drive);

    for (unsigned i = 0; i < plan.copies; i++) {
        const struct site *site = &sites.at[i];

        if (is_left_out(site, primary)) {
            world.tallies[TALLY_TOO_SMALL]++;
            continue;
        }
        for (size_t at = 0; at < primary->status.copy.size / CELL; at++) {
            cell cached = drive_cells(&site->drive)[at];

            if (cached != wanted[at] && cached != DAMAGE && wanted[at] != DAMAGE)
                world_fail("diverged: %s differs from %s at %zu", site->name, primary->name,
                           at * CELL);
            if (cached != drive_durable_cells(&site->drive)[at])
                world_fail("never durable: %s may still lose %zu", site->name, at * CELL);
        }
    }
}

void rig_settle(void)
{
    clients_work(0);
    rig_await(has_settled, NULL, "the copies to agree and fall silent");
    if (world.failure)
        return;
    trace_all();
    compare_with(rig_served());
}
