#include "tests/sim/volume/site.h"

#include "tests/sim/volume/client.h"
#include "tests/sim/volume/judge.h"
#include "tests/sim/volume/lines.h"
#include "tests/sim/volume/orders.h"
#include "tests/sim/volume/verifier.h"

struct sites sites;

static uint64_t draw_number(void *context)
{
    (void)context;
    return roll();
}

static void ignore_change(void *context)
{
    (void)context;
}

static void tell(void *context, bool is_trouble, const char *text)
{
    const struct site *site = context;

    trace(site->name, "%s: %s", is_trouble ? "WARNS" : "SAYS", text);
}

unsigned site_min_copies(const struct site *site)
{
    unsigned copies = 1;

    for (unsigned i = 0; i < plan.copies; i++)
        copies += i != site->index && !plan.of[i].async;
    return MIN(copies, plan.min_copies);
}

static void set_tasks(struct site *site)
{
    for (unsigned i = 0; i < plan.copies && site->is_primary; i++) {
        struct task *task = &site->tasks[i];

        if (i == site->index)
            continue;
        if (sites.at[i].is_paused && task->target) {
            verifier_cancel(site, i);
            mirror_remove_target(g_steal_pointer(&task->target));
        } else if (task->target) {
            mirror_set_async(task->target, plan.of[i].async);
        } else if (!sites.at[i].is_paused) {
            task->target = mirror_add_target(site->mirror, sites.at[i].name, plan.of[i].async);
        }
    }
    if (site->is_primary)
        mirror_set_min_copies(site->mirror, site_min_copies(site));
}

void sites_configure(void)
{
    for (struct site *site = sites.at; site < sites.at + plan.copies; site++) {
        if (!site_is_up(site))
            continue;
        set_tasks(site);
        site_called(site);
    }
}

static void start_again(void *context)
{
    struct site *site = context;

    if (!site->mirror && !site->stays_down)
        site_start(site);
}

static void go_down(struct site *site)
{
    drive_abandon(&site->drive);
    mirror_free(g_steal_pointer(&site->mirror));
    lines_forget(site);
    client_forget(site);
    verifier_forget(site);
    memset(site->tasks, 0, sizeof(site->tasks));
    site->status = (struct mirror_status){0};
    world_schedule(roll_delay(SECONDS(1)), start_again, site);
}

static void look(struct site *site)
{
    site->status = mirror_status(site->mirror);
    site->status.reason = NULL;
    site->has_crashed &= !site->status.served && !site->status.connected;
    site->has_been_in_sync |= site->status.copy.consistent;
    for (unsigned i = 0; i < plan.copies; i++) {
        struct task *task = &site->tasks[i];

        task->state = task->target && !site->is_closing ? mirror_target_status(task->target).state
                                                        : TARGET_OUT;
    }
    judge_look(site);
    client_look(site);
}

static void connect_targets(struct site *site)
{
    for (unsigned i = 0; i < plan.copies && site->status.served && site_is_up(site); i++) {
        struct task *task = &site->tasks[i];

        if (!task->target || task->line || world.now < task->next_try)
            continue;
        task->line = line_open(site, &sites.at[i]);
        mirror_connect(task->target, task->line);
        mirror_end_turn(site->mirror);
    }
}

static void end_turn(void *context)
{
    struct site *site = context;

    if (!site->mirror || !site->needs_turn)
        return;
    site->needs_turn = false;
    if (!site->is_closed) {
        connect_targets(site);
        mirror_end_turn(site->mirror);
    }
    if (!site->is_closed) {
        look(site);
        return;
    }
    trace(site->name, "has stopped");
    if (client_pending(site) > 0)
        world_fail("unanswered: %s has closed without ending all requests", site->name);
    judge_closed(site);
    go_down(site);
}

void site_called(struct site *site)
{
    bool is_due = site->needs_turn;

    site->needs_turn = true;
    if (site->is_closed || roll_percent(70)) {
        end_turn(site);
        return;
    }
    look(site);
    if (!is_due)
        world_schedule(roll_delay(MILLISECONDS(5)), end_turn, site);
}

char *site_try_start(struct site *site)
{
    g_autoptr(GError) error = NULL;
    struct mirror_options options = {site->is_primary, plan.of[site->index].overwrite, world.now};

    trace(site->name, "STARTS as %s", site->is_primary ? "primary" : "replica");
    history_trace_image(site->name, drive_cells(&site->drive), site->drive.disk.size);
    site->host.disk = drive_open(&site->drive);
    site->mirror = mirror_open(&site->host, options, &error);
    if (!site->mirror)
        return g_strdup(error->message);
    site->needs_turn = site->is_closing = site->is_closed = site->has_closed_cleanly = false;
    judge_opened(site);
    set_tasks(site);
    orders_resume(site);
    site_called(site);
    return NULL;
}

void site_start(struct site *site)
{
    g_autofree char *failure = site_try_start(site);

    if (failure)
        world_fail("unopened: %s says: %s", site->name, failure);
}

static void closed(void *context, const char *failure)
{
    struct site *site = context;

    site->is_closed = true;
    site->has_closed_cleanly = !failure && !site->drive.has_failed;
}

void site_stop(struct site *site)
{
    if (!site_is_up(site))
        return;
    trace(site->name, "STOPS");
    world.tallies[TALLY_STOP]++;
    site->is_closing = true;
    mirror_close(site->mirror, closed, site);
    site_called(site);
}

static void count_crash(const struct site *site, bool cuts_power)
{
    bool is_repairing = site->status.connected && !site->status.copy.consistent;

    world.tallies[cuts_power ? TALLY_POWER_CUT : TALLY_KILL]++;
    world.tallies[site->has_been_in_sync ? TALLY_CRASH_IN_REPAIR : TALLY_CRASH_IN_FIRST_COPY] +=
        is_repairing;
    world.tallies[TALLY_CRASH_IN_START] += site->has_crashed && site->drive.flights->len > 0;
    world.tallies[TALLY_CRASH_IN_ORDER] += orders_are_pending(site);
    for (unsigned i = 0; i < plan.copies; i++)
        world.tallies[TALLY_DOUBLE_FAILURE] += !sites.at[i].mirror;
}

void site_crash(struct site *site, bool cuts_power)
{
    trace(site->name, cuts_power ? "LOSES POWER" : "IS KILLED");
    if (site->mirror) {
        count_crash(site, cuts_power);
        site->has_crashed = true;
        go_down(site);
    }
    if (cuts_power)
        drive_cut_power(&site->drive);
}

static void crash_as_aimed(void *context)
{
    site_crash(context, roll_percent(80));
}

/* The moments around a save of the state, and those of a recovery, are few and matter most. */
static void submitted(struct drive *drive, const struct disk_operation *operation)
{
    struct site *site = CONTAINER_OF(drive, struct site, drive);
    bool is_delicate = operation->action == DISK_SAVE_STATE || !site->status.copy.consistent ||
                       site->has_crashed || orders_are_pending(site);

    sites.last_activity = world.now;
    sites.image_operations += operation->action <= DISK_ZERO;
    if (operation->action == DISK_WRITE || operation->action == DISK_ZERO)
        judge_touch(site);
    if (sites.aimed_crashes > 0 && roll_percent(is_delicate ? 6 : 1)) {
        sites.aimed_crashes--;
        world_schedule(roll_delay(4 * drive->delay), crash_as_aimed, site);
    }
}

static void completed(struct drive *drive)
{
    sites.last_activity = world.now;
    site_called(CONTAINER_OF(drive, struct site, drive));
}

static void tick(void *context)
{
    struct site *site = context;

    world_schedule(MIRROR_TICK_US, tick, site);
    if (!site->mirror)
        return;
    mirror_tick(site->mirror, world.now);
    site->needs_turn = true;
    end_turn(site);
}

void sites_begin(void)
{
    sites = (struct sites){.pool = chunk_pool_new()};
    for (unsigned i = 0; i < plan.copies; i++) {
        struct site *site = &sites.at[i];

        *site = (struct site){.index = i, .name = {(char)('A' + i)}, .is_primary = i == 0};
        drive_begin(&site->drive, site->name, &plan.of[i],
                    (struct drive_watcher){submitted, completed});
        site->host = (struct mirror_host){
            .pool = sites.pool,
            .name = site->name,
            .backlog_max = plan.backlog_max,
            .context = site,
            .random = draw_number,
            .changed = ignore_change,
            .tell = tell,
        };
        lines_serve(&site->host);
        world_schedule(roll_below(MIRROR_TICK_US), tick, site);
    }
}

void sites_end(void)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        if (sites.at[i].mirror)
            go_down(&sites.at[i]);
    }
    lines_end();
    for (unsigned i = 0; i < plan.copies; i++)
        drive_end(&sites.at[i].drive);
    chunk_pool_free(sites.pool);
}
