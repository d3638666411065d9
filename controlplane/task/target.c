#include "controlplane/task/target.h"

#include "controlplane/base/log.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/steward/losses.h"
#include "controlplane/store/forms.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/stock.h"

enum {
    INTRODUCED_MAX = 16384,
    /* A replica asks again after its next scan. */
    TOMBSTONES_ON_REQUEST_MAX = 4096,
};

uint64_t target_lane_route(const struct target *target, enum lane_kind kind)
{
    return kind == LANE_LIVE ? ~target->route : target->route;
}

enum lane_kind target_lane_for(const struct target *target, const struct record *record)
{
    /* Only the history's lane goes back for deletes that are confirmed. */
    bool is_live = (record->flags & (RECORD_LIVE | RECORD_HELD)) == RECORD_LIVE &&
                   record->number > target->bounds.start;

    return is_live ? LANE_LIVE : LANE_HISTORY;
}

/*
 * The first scan may still have been under way when the task began. An object's time is cut to the
 * second, so it may have been written up to that much later.
 */
static bool was_there_at_start(const struct target *target, const struct record *record)
{
    uint64_t stamp = record->pedigree.version.stamp;
    uint64_t at_latest = stamp + (target->steward->store->is_flat ? SECONDS(1) * 1000 : 0);

    /* The members of a cluster have no oplog in common, only the time. */
    if (target->steward->holding) {
        uint64_t seen_by = (uint64_t)SECONDS(record->logged_at + 1) * 1000;

        return (record->flags & RECORD_ORIGINAL ? at_latest : seen_by) < target->task->started_ns;
    }
    return record->number <= target->bounds.start ||
           ((record->flags & RECORD_ORIGINAL) && at_latest < target->bounds.started_ns);
}

bool target_carries(const struct target *target, const char *key, const struct record *record)
{
    const struct bounds *bounds = &target->bounds;

    if (target->task->only == SCOPE_LIVE && was_there_at_start(target, record))
        return false;
    if (bounds->end != 0 && record->number > bounds->end)
        return false;
    return task_selects(target->task, key, record);
}

bool target_leaves_out_as_old(const struct target *target, const char *key,
                              const struct record *record)
{
    return target->task->only == SCOPE_LIVE && !record_is_tombstone(record) &&
           was_there_at_start(target, record) && task_selects(target->task, key, record);
}

static void save_bounds(const struct target *target)
{
    bounds_save(target->steward->catalog, target->id, &target->bounds);
}

static void hold_delete(struct target *target, const char *key, const struct record *record)
{
    key_set_add(&target->held,
                &(struct key_set_member){key, record->logged_at, 0, "its delete is held"});
    losses_note(target->steward->losses, record->number);
    if (target->held.count > 1 && target->bounds.first_held != 0 &&
        target->bounds.first_held <= record->number)
        return;
    target->bounds.first_held = record->number;
    save_bounds(target);
    if (!target->steward->losses)
        log_warning("task %s: %s: most of the source is gone, so its deletes are held",
                    target->task->name, target->name);
}

/* A task that is only live still owes a key's parents their attributes. */
static void introduce_parents(struct target *target, struct lane *lane, const char *key)
{
    g_autofree char *parent = g_strdup(key);

    if (g_hash_table_size(target->introduced) > INTRODUCED_MAX)
        g_hash_table_remove_all(target->introduced);
    while (key_to_parent(parent) && g_hash_table_add(target->introduced, g_strdup(parent))) {
        struct record record = catalog_get(target->steward->catalog, parent);

        if (record.item.type == ITEM_DIRECTORY && !record_is_tombstone(&record) &&
            was_there_at_start(target, &record) && record.number <= target->steward->durable &&
            !target_has_flight(target, record.number))
            flight_add(lane, parent, &record, true);
    }
}

bool target_lets_go(struct target *target, const char *key, const struct record *record)
{
    if ((record->flags & RECORD_HELD) && target->task->deletes &&
        record->number > target->bounds.confirmed) {
        hold_delete(target, key, record);
        return false;
    }
    if (retry_park_beneath(target, key, record))
        return false;
    if (target->task->only == SCOPE_LIVE && !record_is_tombstone(record) &&
        !target->steward->store->is_flat)
        introduce_parents(target, &target->lanes[target_lane_for(target, record)], key);
    return true;
}

void target_confirm_deletes(struct target *target)
{
    struct subtask *history = &target->lanes[LANE_HISTORY].subtask;

    if (target->held.count > 0) {
        subtask_set_cursor(history, MIN(history->cursor, target->bounds.first_held - 1));
        target_reopen(target);
    }
    target->bounds.first_held = 0;
    target->bounds.confirmed = target->steward->catalog->totals.head;
    save_bounds(target);
    key_set_empty(&target->held);
}

bool target_is_open(const struct target *target)
{
    return target->lanes[LANE_HISTORY].state == LANE_OPEN &&
           target->lanes[LANE_LIVE].state == LANE_OPEN;
}

uint64_t target_cursor(const struct target *target)
{
    return MIN(target->lanes[LANE_HISTORY].subtask.cursor, target->lanes[LANE_LIVE].subtask.cursor);
}

bool target_has_flight(const struct target *target, uint64_t number)
{
    return flights_find(&target->lanes[LANE_HISTORY].flights, number) ||
           flights_find(&target->lanes[LANE_LIVE].flights, number);
}

void target_open_soon(struct target *target)
{
    for (size_t kind = 0; kind < LANES; kind++)
        lane_open_soon(&target->lanes[kind]);
}

void target_reopen(struct target *target)
{
    for (size_t kind = 0; kind < LANES; kind++)
        lane_close(&target->lanes[kind]);
    g_hash_table_remove_all(target->introduced);
    target_open_soon(target);
    barriers_wake(target->steward->outflow);
}

void target_observe(struct target *target, const char *key, const struct record *before,
                    const struct record *after)
{
    for (size_t kind = 0; kind < LANES; kind++)
        subtask_observe(&target->lanes[kind].subtask, key, before, after);
    if (before->number == 0)
        return;
    if (before->flags & RECORD_HELD)
        key_set_remove(&target->held, key);
    if (!after || version_compare(&before->pedigree.version, &after->pedigree.version) != 0)
        key_set_remove(&target->superseded, key);
    if (after && record_is_tombstone(after) && !record_is_tombstone(before))
        retry_unpark_vanished(target, key);
    /* While nothing can be tried, a parked key that changes is simply part of the backlog. */
    if (after && !target_is_open(target) && target_carries(target, key, after) &&
        key_set_has(&target->parked, key)) {
        retry_unpark(target, key);
        subtask_inherit_age(&target->lanes[target_lane_for(target, after)].subtask,
                            before->logged_at, after->number);
    }
    if (!after || !task_selects(target->task, key, after)) {
        retry_unpark_vanished(target, key);
    } else if (before->number >= target->lanes[target_lane_for(target, before)].subtask.next &&
               target_carries(target, key, before) && target_carries(target, key, after)) {
        subtask_inherit_age(&target->lanes[target_lane_for(target, after)].subtask,
                            before->logged_at, after->number);
    }
}

/* A key that could not be read may have been mended. */
void target_observe_amendment(struct target *target, const char *key, const struct record *before,
                              const struct record *after)
{
    for (size_t kind = 0; kind < LANES; kind++)
        subtask_observe(&target->lanes[kind].subtask, key, before, after);
    if (!record_is_tombstone(after) && key_set_has(&target->parked, key))
        retry_soon(target);
}

bool target_is_whole(struct target *target)
{
    if (target->first_copy_end == 0 && outflow_store_is_whole(target->steward->outflow))
        target->first_copy_end = target->steward->catalog->totals.head;
    return target->first_copy_end != 0 && target_cursor(target) >= target->first_copy_end &&
           target->parked.count == 0 && target->task->only != SCOPE_LIVE;
}

static bool offer_key_again(struct target *target, const char *key)
{
    struct record record = catalog_get(target->steward->catalog, key);
    struct lane *history = &target->lanes[LANE_HISTORY];
    bool is_coming = record.number >= target->lanes[target_lane_for(target, &record)].subtask.next;

    if (!task_concerns(target->task, key, &record) || key_set_has(&target->held, key))
        return false;
    if (target_carries(target, key, &record)) {
        if (!is_coming)
            retry_offer_again(target, key, "the target asks for it again");
    } else if (record_is_tombstone(&record) && !target->task->deletes &&
               record.number <= target->steward->durable &&
               !target_has_flight(target, record.number) &&
               history->flights.retries < TOMBSTONES_ON_REQUEST_MAX) {
        flight_add(history, key, &record, true);
    }
    return true;
}

/* A slave of the other kind asks by its own name for the key. */
bool target_offer_again(struct target *target, const char *key)
{
    bool is_known = offer_key_again(target, key);

    if (!target->steward->store->is_flat) {
        g_autofree char *in_tree = form_tree_key(key);

        return is_known || (strcmp(in_tree, key) != 0 && offer_key_again(target, in_tree));
    }
    for (enum form form = FORM_MARKER; form < FORMS; form++) {
        g_autofree char *name = form_object_name(key, form);

        is_known |= strlen(name) <= KEY_MAX && offer_key_again(target, name);
    }
    return is_known;
}

static bool history_is_done(const struct target *target)
{
    const struct steward *steward = target->steward;

    return target_is_open(target) && target_cursor(target) == steward->catalog->totals.head &&
           steward->health.state == STORE_READY && target->first_copy_end != 0 &&
           stock_is_taken(target->stock) &&
           !(steward->scanner &&
             (scanner_is_busy(steward->scanner) || steward->scanner->failures->len > 0));
}

void target_advance(struct target *target)
{
    if (target_is_open(target))
        retry_advance(target);
    stock_wake(target->stock);
    if (target->task->only == SCOPE_HISTORY && target->bounds.end == 0 && history_is_done(target)) {
        target->bounds.end = target->steward->catalog->totals.head;
        save_bounds(target);
    }
    barriers_wake(target->steward->outflow);
}

void target_note_open(struct target *target)
{
    if (!target_is_open(target))
        return;
    target->refused = false;
    g_clear_pointer(&target->reason, g_free);
    if (target->parked.count > 0)
        retry_request(target);
}

void target_note_closed(struct target *target, bool refused, const char *reason)
{
    if (refused && g_strcmp0(reason, target->reason) != 0)
        log_warning("task %s: %s: %s", target->task->name, target->name, reason);
    g_hash_table_remove_all(target->introduced);
    g_free(target->reason);
    target->reason = g_strdup(reason);
    target->refused = refused;
    target->refusals += refused;
}

/* Returns whether its route is new. */
static bool open_bounds(struct target *target)
{
    struct catalog *catalog = target->steward->catalog;
    struct bounds *bounds = &target->bounds;

    if (!bounds_load(catalog, target->id, bounds))
        *bounds = (struct bounds){catalog->totals.head, .started_ns = loop_wall_clock_ns()};
    if (bounds->route == target->route)
        return false;
    bounds->route = target->route;
    bounds->end = bounds->first_held = 0;
    save_bounds(target);
    return true;
}

struct target *target_new(struct steward *steward, struct task *task, const char *name)
{
    struct target *target = g_new0(struct target, 1);

    target->steward = steward;
    target->task = task;
    target->name = g_strdup(name);
    target->id = outflow_hash_text(task->id, name);
    target->route = outflow_hash_text(task->selection, name);
    target->introduced = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    const char *colon = strchr(target->name, ':');

    target->peer = colon ? g_strndup(target->name, (size_t)(colon - target->name)) : NULL;
    target->store = colon ? colon + 1 : target->name;
    target->stock = stock_new(target, open_bounds(target));
    key_set_open(&target->parked, steward->catalog, TABLE_PARKED, target->route);
    key_set_open(&target->held, steward->catalog, TABLE_HELD, target->route);
    key_set_open(&target->superseded, steward->catalog, TABLE_SUPERSEDED, target->route);
    retry_init(target);
    packer_init(target);
    for (size_t kind = 0; kind < LANES; kind++)
        lane_init(&target->lanes[kind], target, kind);
    return target;
}

void target_forget(const struct target *target, bool keep_bounds)
{
    for (size_t kind = 0; kind < LANES; kind++)
        route_forget(target->steward->catalog, target_lane_route(target, kind));
    if (!keep_bounds)
        bounds_forget(target->steward->catalog, target->id);
}

void target_free(void *data)
{
    struct target *target = data;

    for (size_t kind = 0; kind < LANES; kind++)
        lane_clear(&target->lanes[kind]);
    stock_free(target->stock);
    packer_clear(&target->packer);
    g_hash_table_unref(target->introduced);
    g_free(target->reason);
    g_free(target->peer);
    g_free(target->name);
    g_free(target);
}
