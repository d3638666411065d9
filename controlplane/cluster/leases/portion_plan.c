#include "controlplane/cluster/leases/portion_plan.h"

#include "controlplane/cluster/leases/custody.h"

enum {
    CONFIRMED_AFTER_MS = 1000,
    BAULKED_MS = 2000, /* a member that found nothing to give leaves its takers to others */
    /* An outage of a server or a peer ends at a different moment for each member. */
    STOPPED_LEASES = 6,
};

struct weighing {
    const struct site_view *view;
    const struct source *source;
    GPtrArray *ranges; /* those of the source's map that are kept */
    struct share *shares;
    unsigned reach;
    bool is_in_flux; /* some are coming or going */
};

static void find_ranges(struct weighing *weighing)
{
    const struct range_map *map = weighing->source->map;

    weighing->ranges = g_ptr_array_new();
    weighing->is_in_flux = !weighing->source->is_settled;
    for (guint i = 0; map && i < map->ranges->len; i++) {
        struct range *range = range_map_at(map, i);

        if (portion_keeps(weighing->view, range))
            g_ptr_array_add(weighing->ranges, range);
        else if (site_view_is_ours(weighing->view, range) ||
                 range->heir == weighing->view->hub->member)
            weighing->is_in_flux = true;
    }
}

static struct share describe(const struct weighing *weighing, guint index, struct range_load load)
{
    const struct range *range = weighing->ranges->pdata[index];
    const struct range *next =
        index + 1 < weighing->ranges->len ? weighing->ranges->pdata[index + 1] : NULL;
    bool is_being_confirmed = range->in_sync_at == weighing->view->config_revision + 1 &&
                              range->lease.epoch > weighing->source->portion->confirmed_epoch;
    /* Another member would have to begin from nothing what this one has in its catalog. */
    bool is_rescanning =
        range->lease.epoch != range->lease.since && load.is_listing && load.pending_keys == 0;

    return (struct share){.load = load,
                          .is_pinned = is_being_confirmed || is_rescanning,
                          .touches_next = next == range + 1,
                          .is_like_next = next && next->lease.epoch == range->lease.epoch &&
                                          next->lease.since == range->lease.since};
}

static bool weigh(struct weighing *weighing)
{
    const struct portion *portion = weighing->source->portion;
    guint count = weighing->ranges->len;
    struct key_range *keys = g_new(struct key_range, count);
    struct range_load *loads = g_new0(struct range_load, count);

    for (guint i = 0; i < count; i++)
        keys[i] = ((const struct range *)weighing->ranges->pdata[i])->lease.keys;

    bool is_weighed = engine_weigh_ranges(portion->engine, portion->store, keys, count, loads);

    weighing->shares = g_new(struct share, count);
    for (guint i = 0; i < count; i++)
        weighing->shares[i] = describe(weighing, i, loads[i]);
    g_free(loads);
    g_free(keys);
    return is_weighed;
}

static void update_report(const struct weighing *weighing)
{
    const struct range_map *map = weighing->source->map;
    struct portion *portion = weighing->source->portion;
    uint64_t digest = map ? range_map_digest(map, weighing->view->hub->member) : 0;
    struct sharer sharer = {.activity = ACTIVITY_STOPPED};

    if (digest != portion->report.digest || weighing->reach != portion->report.reach)
        portion->pace = (struct pace){0};
    if (weighing->source->is_running) {
        portion->ran_ms = seat_clock_ms();
        sharer = sharing_observe(&portion->pace, weighing->shares, weighing->ranges->len,
                                 portion->ran_ms);
        if (weighing->is_in_flux || (sharer.activity == ACTIVITY_SWAMPED &&
                                     portion->ran_ms - portion->baulked_ms < BAULKED_MS))
            sharer.activity = ACTIVITY_BUSY;
    }
    if (map && sharer.activity == ACTIVITY_IDLE && portion->pace.lasted_ms >= CONFIRMED_AFTER_MS)
        portion->confirmed_epoch = map->last_epoch;
    sharer.member = weighing->view->hub->member;
    portion->report = (struct report){portion->store, digest, sharer, .reach = weighing->reach};
}

/* With `checks`, which take time, a member whose report is behind the map counts as busy. */
static GArray *plan(const struct weighing *weighing, bool checks)
{
    const struct source *source = weighing->source;
    const struct roster *roster = &weighing->view->roster;
    g_autoptr(GList) all = g_hash_table_get_values(roster->members);
    g_autoptr(GArray) sharers = g_array_new(false, false, sizeof(struct sharer));
    const struct report *known = roster_report(roster, roster->hub->member, source->id);
    struct sharer self = source->portion->report.sharer;

    /* By its fresher figure, each of two givers would rank itself behind the other. */
    if (known)
        self.work = known->sharer.work;
    g_array_append_val(sharers, self);
    for (GList *each = all; each; each = each->next) {
        uint64_t member = ((const struct colleague *)each->data)->id;
        const struct report *report = roster_report(roster, member, source->id);

        if (member == roster->hub->member || !report || report->sharer.activity == ACTIVITY_STOPPED)
            continue;

        struct sharer sharer = report->sharer;

        sharer.member = member;
        if (checks && report->digest != range_map_digest(source->map, member))
            sharer.activity = ACTIVITY_BUSY;
        g_array_append_val(sharers, sharer);
    }
    return sharing_plan(&(struct situation){.shares = weighing->shares,
                                            .share_count = weighing->ranges->len,
                                            .pace = &source->portion->pace,
                                            .sharers = (const struct sharer *)(void *)sharers->data,
                                            .sharer_count = sharers->len,
                                            .range_count = source->map->ranges->len});
}

static bool cut(const struct portion *portion, struct range_map *map, guint index,
                const struct shift *shift)
{
    const struct key_range *keys = &range_map_at(map, index)->lease.keys;
    g_autofree char *bound =
        engine_find_split(portion->engine, portion->store, keys, shift->measure, shift->kept);
    struct key_range upper = {bound, keys->high};
    struct range_load load;

    if (!bound)
        return false;
    if (shift->measure == MEASURE_WORK &&
        !(engine_weigh_ranges(portion->engine, portion->store, &upper, 1, &load) &&
          sharing_is_worth_moving(&load)))
        return false;
    return range_map_split(map, index, bound);
}

static bool make_shift(const struct weighing *weighing, struct range_map *map,
                       const struct shift *shift)
{
    uint64_t id = ((const struct range *)weighing->ranges->pdata[shift->share])->id;
    guint index = (guint)(range_map_find(map, id) - range_map_at(map, 0));

    if (shift->kind == SHIFT_MERGE) {
        range_map_merge(map, index, map->last_epoch + 1);
        return true;
    }
    if (shift->kind == SHIFT_CUT && !cut(weighing->source->portion, map, index++, shift))
        return false;
    if (shift->heir) {
        range_map_at(map, index)->heir = shift->heir;
        range_map_at(map, index)->in_sync_at =
            shift->measure == MEASURE_KEYS ? weighing->view->config_revision + 1 : 0;
    }
    return true;
}

static struct range_map *propose_shifts(const struct weighing *weighing)
{
    g_autoptr(GArray) unchecked = plan(weighing, false);

    if (unchecked->len == 0)
        return NULL;

    g_autoptr(GArray) shifts = plan(weighing, true);
    struct range_map *map = range_map_copy(weighing->source->map);
    bool has_changed = false;

    for (guint i = 0; i < shifts->len; i++)
        has_changed |= make_shift(weighing, map, &g_array_index(shifts, struct shift, i));
    if (has_changed)
        return map;
    if (shifts->len > 0 && g_array_index(shifts, struct shift, 0).heir)
        weighing->source->portion->baulked_ms = seat_clock_ms();
    range_map_free(map);
    return NULL;
}

/* All goes to members where the source runs, if there are any. */
static struct range_map *propose_retreat(const struct weighing *weighing)
{
    const struct source *source = weighing->source;

    if (!custody_find_runner(weighing->view, source->id, 0))
        return NULL;

    struct range_map *map = range_map_copy(source->map);

    for (guint i = 0; i < map->ranges->len; i++) {
        struct range *range = range_map_at(map, i);

        if (portion_keeps(weighing->view, range)) {
            range->heir = custody_find_runner(weighing->view, source->id, range->id);
            range->in_sync_at = 0;
        }
    }
    return map;
}

static struct range_map *propose(const struct weighing *weighing)
{
    const struct source *source = weighing->source;

    if (weighing->is_in_flux || weighing->ranges->len == 0)
        return NULL;
    if (!source->is_allowed ||
        seat_clock_ms() - source->portion->ran_ms > STOPPED_LEASES * weighing->view->lease_ms)
        return propose_retreat(weighing);
    if (!source->is_running)
        return NULL;
    /* An heir would have to find them again, and a confirmation that came first would miss them. */
    if (weighing->shares[0].load.holds_deletes) {
        source->portion->baulked_ms = seat_clock_ms();
        return NULL;
    }
    return propose_shifts(weighing);
}

/* A member that cannot send has nothing pending, and must not pass for idle. */
static bool reaches_as_far_as_any(const struct weighing *weighing)
{
    const struct roster *roster = &weighing->view->roster;
    g_autoptr(GList) all = g_hash_table_get_values(roster->members);

    for (GList *each = all; each; each = each->next) {
        uint64_t member = ((const struct colleague *)each->data)->id;
        const struct report *report = roster_report(roster, member, weighing->source->id);

        if (member != roster->hub->member && report && report->reach > weighing->reach)
            return false;
    }
    return weighing->reach > 0;
}

void portion_plan(const struct site_view *view, struct source *source)
{
    struct weighing weighing = {.view = view, .source = source};

    find_ranges(&weighing);
    if (source->is_configured)
        weighing.reach = engine_count_reach(source->portion->engine, source->id);
    source->is_running = reaches_as_far_as_any(&weighing) && weigh(&weighing);
    update_report(&weighing);
    range_map_free(source->proposal);
    source->proposal = inquest_advance(view, source, source->is_running && !weighing.is_in_flux)
                           ?: propose(&weighing);
    source->portion->report.testimony = source->portion->inquest.testimony;
    g_ptr_array_unref(weighing.ranges);
    g_free(weighing.shares);
}
