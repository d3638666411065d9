#include "controlplane/cluster/leases/custody.h"

#include "controlplane/base/error.h"

enum {
    CLAIM_TRIES = 16,
    MENDS_MAX = 64, /* in one round */
    /* NATS takes up to a lease to replace a job that is lost, as in an election of the queue's. */
    JOB_PATIENCE_MS = 2000,
};

uint64_t custody_find_runner(const struct site_view *view, uint64_t store, uint64_t lot)
{
    g_autoptr(GList) all = g_hash_table_get_values(view->roster.members);
    uint64_t best = 0;
    uint64_t best_draw = 0;

    for (GList *each = all; each; each = each->next) {
        uint64_t member = ((const struct colleague *)each->data)->id;
        const struct report *report = roster_report(&view->roster, member, store);
        uint64_t draw = (member ^ lot) * 0x9e3779b97f4a7c15;

        if (member != view->hub->member && report && report->sharer.activity != ACTIVITY_STOPPED &&
            draw >= best_draw) {
            best = member;
            best_draw = draw;
        }
    }
    return best;
}

static bool is_held(const struct site_view *view, const struct range *range)
{
    /* Any earlier seat of this member's has ended. A later one is that of a copy of its home. */
    if (range->holder == view->hub->member)
        return range->seat >= view->standing.seat;
    return range->seat && !roster_has_ended(&view->roster, range->holder, range->seat);
}

static bool can_hold(const struct site_view *view, const struct source *source, uint64_t member)
{
    if (member == view->hub->member)
        return source->is_allowed;
    return roster_report(&view->roster, member, source->id) != NULL;
}

/*
 * The last holder has the range in its catalog, so it gets a lease's time to claim it: after it has
 * joined again, or after this member has, as when a whole site starts.
 */
static bool may_return(const struct site_view *view, const struct range *range)
{
    const struct colleague *last = roster_colleague(&view->roster, range->holder);

    if (!range->holder || range->holder == view->hub->member || (range->heir && !range->seat))
        return false;
    if (last && last->is_present)
        return seat_clock_ms() - last->seated_ms < view->lease_ms;
    return !(last && last->was_present) && view->standing.steady_ms < view->lease_ms;
}

/* The member that holds the range or is to claim it; 0 if it is for whoever has the job. */
static uint64_t find_rightful(const struct site_view *view, const struct source *source,
                              const struct range *range)
{
    if (is_held(view, range))
        return range->holder;
    if (range->heir && can_hold(view, source, range->heir))
        return range->heir;
    if (may_return(view, range) || (range->holder && can_hold(view, source, range->holder)))
        return range->holder;
    return 0;
}

static bool should_claim(const struct site_view *view, const struct jobs *jobs,
                         const struct source *source, const struct range *range)
{
    if (!source->is_allowed || is_held(view, range))
        return false;

    uint64_t rightful = find_rightful(view, source, range);

    if (rightful)
        return rightful == view->hub->member;

    bool is_overdue = source->untaken_ms && seat_clock_ms() - source->untaken_ms > JOB_PATIENCE_MS;

    return (is_overdue || jobs_have(jobs, source->id, range->id)) &&
           (source->is_running || !custody_find_runner(view, source->id, range->id));
}

static void note_untaken(const struct site_view *view, struct source *source)
{
    bool is_any = false;

    for (guint i = 0; i < source->map->ranges->len && !is_any; i++)
        is_any = !find_rightful(view, source, range_map_at(source->map, i));
    source->untaken_ms = is_any ? source->untaken_ms ?: seat_clock_ms() : 0;
}

/* By the server's clock, so that epochs go on rising even if NATS has lost the map. */
static uint64_t next_epoch(const struct site_view *view, const struct range_map *map,
                           GError **error)
{
    g_auto(owned_entry) own = {0};

    if (!ledger_read(view->hub, (struct ledger_key){LEDGER_MEMBER, view->hub->member}, &own, error))
        return 0;
    if (own.time_ns <= 0) {
        error_set(error, "NATS has lost this member's lease");
        return 0;
    }
    return MAX((uint64_t)own.time_ns, map->last_epoch + 1);
}

static enum ledger_outcome try_claims(struct site_view *view, const struct jobs *jobs,
                                      struct source *source, GError **error)
{
    struct range_map *map = NULL;
    uint64_t epoch = 0;

    for (guint i = 0; i < source->map->ranges->len; i++) {
        const struct range *range = range_map_at(source->map, i);

        if (range->seat && !roster_inquire(&view->roster, range->holder, range->seat, error))
            return LEDGER_FAILED;
    }
    note_untaken(view, source);
    for (guint i = 0; i < source->map->ranges->len; i++) {
        if (!should_claim(view, jobs, source, range_map_at(source->map, i)))
            continue;
        if (!map) {
            if (!(epoch = next_epoch(view, source->map, error)))
                return LEDGER_FAILED;
            map = range_map_copy(source->map);
        }
        range_map_claim(map, range_map_at(map, i), view->hub->member, view->standing.seat, epoch);
    }
    return map ? site_view_write(view, source, map, error) : LEDGER_WRITTEN;
}

/* Writes a map, and then a job for each of its new ranges. */
static enum ledger_outcome write_with_jobs(struct site_view *view, struct jobs *jobs,
                                           struct source *source, struct range_map *map,
                                           GError **error)
{
    uint64_t known = source->map ? source->map->last_id : 0;
    enum ledger_outcome outcome = site_view_write(view, source, map, error);

    /* One that fails is mended later. */
    for (guint i = 0; outcome == LEDGER_WRITTEN && source->map && i < source->map->ranges->len;
         i++) {
        const struct range *range = range_map_at(source->map, i);

        if (range->id > known && !jobs_add(jobs, source->id, range, NULL))
            break;
    }
    return outcome;
}

static enum ledger_outcome try_custody(struct site_view *view, struct jobs *jobs,
                                       struct source *source, GError **error)
{
    if (!view->has_config)
        return LEDGER_WRITTEN;
    if (source->map && !source->is_configured && source->map->seeded_at <= view->config_revision)
        return site_view_write(view, source, NULL, error);
    if (source->map)
        return try_claims(view, jobs, source, error);
    /* Where a map has vanished, terms may still run; or this configuration is behind. */
    if (!source->is_configured || source->trouble ||
        (source->mapped_ms && seat_clock_ms() - source->mapped_ms < view->lease_ms))
        return LEDGER_WRITTEN;
    return write_with_jobs(view, jobs, source, range_map_new(view->config_revision), error);
}

bool custody_claim(struct site_view *view, struct jobs *jobs, struct source *source, GError **error)
{
    for (unsigned i = 0; i < CLAIM_TRIES; i++) {
        enum ledger_outcome outcome = try_custody(view, jobs, source, error);

        if (outcome != LEDGER_OUTDATED)
            return outcome == LEDGER_WRITTEN;
    }
    return error_set(error, "other members keep changing the ranges in NATS; trying again");
}

/* NULL if nothing is being handed on. */
static struct range_map *vacate(const struct site_view *view, const struct source *source)
{
    struct range_map *map = NULL;

    for (guint i = 0; i < source->map->ranges->len; i++) {
        const struct range *range = range_map_at(source->map, i);

        if (!site_view_is_ours(view, range) || !range->heir)
            continue;
        if (!map)
            map = range_map_copy(source->map);
        range_map_at(map, i)->seat = 0;
    }
    return map;
}

bool custody_yield(struct site_view *view, struct jobs *jobs, struct source *source, GError **error)
{
    struct range_map *map = g_steal_pointer(&source->proposal);

    if (!map && source->map && source->is_settled)
        map = vacate(view, source);
    return !map || write_with_jobs(view, jobs, source, map, error) != LEDGER_FAILED;
}

static bool sort_job(struct site_view *view, struct jobs *jobs, struct job *job, GError **error)
{
    struct source *source = site_view_source(view, job->store);
    bool may_be_new = !source->map || job->range > source->map->last_id;

    if (source->trouble) {
        uint64_t runner = custody_find_runner(view, source->id, job->range);

        if (runner)
            jobs_pass(jobs, job, runner);
        return true;
    }
    if (may_be_new && !site_view_read(view, source, error))
        return false;

    const struct range *range = source->map ? range_map_find(source->map, job->range) : NULL;

    if (!range) {
        jobs_finish(jobs, job);
        return true;
    }

    uint64_t member = find_rightful(view, source, range);

    if (!member && !(source->is_allowed && source->is_running))
        member = custody_find_runner(view, source->id, range->id);
    /* The job of one that is overdue waits here, until its lease is over or it is back. */
    if (member != view->hub->member && !roster_is_overdue(&view->roster, member))
        jobs_pass(jobs, job, member);
    return true;
}

bool custody_sort_jobs(struct site_view *view, struct jobs *jobs, GError **error)
{
    g_autoptr(GList) hand = jobs_in_hand(jobs);

    for (GList *each = hand; each; each = each->next)
        if (!sort_job(view, jobs, each->data, error))
            return false;
    return true;
}

bool custody_mend_jobs(const struct site_view *view, struct jobs *jobs, const struct source *source,
                       bool own, GError **error)
{
    unsigned left = source->map && source->is_allowed ? MENDS_MAX : 0;

    for (guint i = 0; left > 0 && i < source->map->ranges->len; i++) {
        const struct range *range = range_map_at(source->map, i);
        uint64_t rightful = find_rightful(view, source, range);

        if ((rightful && !(own && rightful == view->hub->member)) ||
            jobs_have(jobs, source->id, range->id))
            continue;
        if (!jobs_add(jobs, source->id, range, error))
            return false;
        left--;
    }
    return true;
}
