#include "controlplane/steward/status.h"

#include "controlplane/base/text.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/feed/follower.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/patrol.h"
#include "controlplane/steward/fields.h"
#include "controlplane/steward/holding.h"
#include "controlplane/task/cascade.h"
#include "controlplane/task/hindrance.h"
#include "controlplane/task/stock.h"
#include "controlplane/task/trouble.h"

enum {
    LISTED_MAX = 10
};

static const char *const DROPPED_NAMES[DROPPED_KINDS] = {
    [DROPPED_OWNER] = "owner",         [DROPPED_SETID] = "setid",
    [DROPPED_XATTR] = "xattr",         [DROPPED_ACL] = "acl",
    [DROPPED_MODE] = "mode",           [DROPPED_TIME] = "time",
    [DROPPED_HARD_LINK] = "hard_link", [DROPPED_DEVICE] = "device",
    [DROPPED_SOCKET] = "socket",       [DROPPED_TAGS] = "tags",
};

void status_set_state(json_t *object, const char *state, const char *reason)
{
    json_object_set_new(object, "state", json_string(state));
    field_text(object, "reason", reason);
}

static void set_dropped(json_t *object, const uint64_t *dropped)
{
    for (size_t kind = 0; kind < DROPPED_KINDS; kind++) {
        if (dropped[kind] > 0)
            field_number(json_object_get(object, "dropped"), DROPPED_NAMES[kind], dropped[kind]);
    }
}

static const char *role_of(const struct store_config *store)
{
    if (!store->accept[0])
        return "source";
    return store->writable ? "writable" : "replica";
}

json_t *status_of_idle_store(const struct store_config *store, const char *reason)
{
    g_autofree char *location = text_escape(store->location);
    json_t *status = json_pack("{ss ss ss sn sn si si si si si s[] s{} s{si si si} sn sn}", "name",
                               store->name, "location", location, "role", role_of(store), "state",
                               "reason", "keys", 0, "bytes", 0, "free_bytes", 0, "read_bytes", 0,
                               "conflicts", 0, "recent_conflicts", "dropped", "refused", "sender",
                               0, "key", 0, "message", 0, "last_scan", "last_received");

    json_object_update_new(
        status, json_pack("{sn sn si si}", "feed", "feed_reason", "scans", 0, "overflows", 0));
    json_object_update_new(status, json_pack("{sb s{si si si}}", "feed_live", false, "feed_events",
                                             "taken", 0, "ignored", 0, "malformed", 0));
    field_text(status, "endpoint", store->access.endpoint);
    field_number(status, "feed_backlog", 0);
    field_number(status, "foreign", 0);
    status_set_state(status, reason ? "missing" : "opening", reason);
    return status;
}

json_t *status_of_idle_target(const char *name, const char *reason)
{
    json_t *status = json_pack(
        "{ss sn sn si si si si si si s[] si s[] si s{}}", "target", name, "state", "reason",
        "pending_keys", 0, "pending_bytes", 0, "lag_seconds", 0, "done_keys", 0, "done_bytes", 0,
        "parked", 0, "parked_keys", "superseded", 0, "superseded_keys", "conflicts", 0, "dropped");

    field_number(status, "held_deletes", 0);
    field_text(status, "limited_by", NULL);
    field_text(status, "beyond", NULL);
    field_number(status, "offers", 0);
    field_number(status, "queries", 0);
    json_object_set_new(status, "compressing", json_false());
    field_number(status, "saved_bytes", 0);
    field_number(status, "delta_saved_bytes", 0);
    status_set_state(status, reason ? "blocked" : "syncing", reason);
    return status;
}

static void list_member(void *list, const struct key_set_member *member)
{
    json_t *entry = json_object();

    field_key(entry, "key", member->key);
    field_text(entry, "reason", member->reason);
    field_time(entry, "since", member->since);
    json_array_append_new(list, entry);
}

static bool list_superseded(void *list, const struct key_set_member *member)
{
    list_member(list, member);
    return json_array_size(list) < LISTED_MAX;
}

static uint64_t earlier(uint64_t time, uint64_t other_or_none)
{
    return other_or_none != 0 ? MIN(time, other_or_none) : time;
}

static void set_backlog(json_t *status, struct target *target)
{
    uint64_t now = loop_wall_clock_seconds();
    uint64_t since = earlier(now, target->parked.count > 0 ? target->parked.oldest : 0);
    uint64_t keys = target->parked.count + target->held.count;
    uint64_t bytes = target->parked.bytes;

    since = earlier(since, target->held.count > 0 ? target->held.oldest : 0);
    if (target->steward->follower)
        since = earlier(since, follower_backlog(target->steward->follower).since);
    for (size_t kind = 0; kind < LANES; kind++) {
        struct lane *lane = &target->lanes[kind];
        const struct flight *first = g_queue_peek_head(&lane->flights.in_order);

        keys += lane->subtask.backlog_keys + lane->flights.keys;
        bytes += lane->subtask.backlog_bytes + lane->flights.unsent_bytes;
        /* What is in flight was seen before all that is still in the oplog. */
        since =
            earlier(since, first ? first->record.logged_at : subtask_backlog_since(&lane->subtask));
        since = earlier(since, subtask_overwritten_since(&lane->subtask));
    }
    field_number(status, "pending_keys", keys);
    field_number(status, "pending_bytes", bytes);
    field_number(status, "lag_seconds", now - since);
}

static void set_target_state(json_t *status, const struct target *target, GHashTable *link_reasons)
{
    const struct steward *steward = target->steward;
    const char *link_reason = target->peer ? g_hash_table_lookup(link_reasons, target->peer) : NULL;
    bool is_behind = target_cursor(target) < steward->catalog->totals.head;
    bool is_looking = steward->health.state != STORE_READY || !stock_is_taken(target->stock) ||
                      !holding_is_settled(steward->holding) ||
                      (steward->scanner &&
                       (scanner_is_busy(steward->scanner) || follower_is_busy(steward->follower)));

    if (target->task->paused) {
        status_set_state(status, "paused",
                         target->task->is_held_by_operator ? NULL
                                                           : holding_obstacle(steward->holding));
    } else if (steward->health.state == STORE_MISSING) {
        g_autofree char *reason = g_strconcat("at the source: ", steward->health.reason, NULL);

        status_set_state(status, "blocked", reason);
    } else if (!target_is_open(target) && link_reason) {
        status_set_state(status, "unreachable", link_reason);
    } else if (target->reason) {
        status_set_state(status, target->refused ? "blocked" : "unreachable", target->reason);
    } else if (!is_behind && trouble_count(target) > 0) {
        g_autofree char *reason = trouble_describe(target);

        status_set_state(status, "blocked", reason);
    } else if (!is_behind && target->held.count > 0) {
        status_set_state(status, "syncing",
                         "its deletes wait until every member has counted its own");
    } else if (!is_behind && !is_looking && target_is_open(target)) {
        status_set_state(status, "in-sync", NULL);
    } else {
        field_text(status, "limited_by", target_hindrance(target));
    }
}

static json_t *status_of_target(struct target *target, GHashTable *link_reasons)
{
    json_t *status = status_of_idle_target(target->name, NULL);
    g_autofree char *beyond = cascade_lagging(target);

    /* A member that has nothing to send need not reach anything. */
    if (holding_is_empty(target->steward->holding) && !target->task->paused)
        status_set_state(status, "in-sync", NULL);
    else
        set_target_state(status, target, link_reasons);
    set_backlog(status, target);
    field_text(status, "beyond", beyond);
    field_number(status, "held_deletes", trouble_count_held(target));
    field_number(status, "offers", target->offers);
    field_number(status, "queries", target->queries);
    field_number(status, "delta_saved_bytes",
                 target->lanes[LANE_HISTORY].flights.saved_bytes +
                     target->lanes[LANE_LIVE].flights.saved_bytes);
    field_number(status, "done_keys", target->done_keys);
    field_number(status, "done_bytes", target->done_bytes);
    json_object_set_new(status, "compressing", json_boolean(packer_is_saving(&target->packer)));
    field_number(status, "saved_bytes", target->packer.saved_bytes);
    field_number(status, "parked", trouble_count(target));
    trouble_visit(target, LISTED_MAX, list_member, json_object_get(status, "parked_keys"));
    field_number(status, "superseded", target->superseded.count);
    if (target->superseded.count > 0) {
        key_set_visit(&target->superseded, NULL, list_superseded,
                      json_object_get(status, "superseded_keys"));
    }
    field_number(status, "conflicts", target->report.conflicts);
    set_dropped(status, target->report.dropped);
    return status;
}

static bool list_conflict(void *list, const struct conflict *conflict)
{
    json_t *entry = json_object();

    field_key(entry, "key", conflict->key);
    field_key(entry, "kept_as", conflict->kept_as);
    json_object_set_new(entry, "why", json_string(conflict_cause_text(conflict->cause)));
    field_time(entry, "time", conflict->time);
    json_array_append_new(list, entry);
    return json_array_size(list) < LISTED_MAX;
}

static void report_feed(const struct steward *steward, json_t *status)
{
    uint64_t overflows;
    struct feed_state feed = follower_state(steward->follower, &overflows);
    const struct feed_counts *counts = follower_counts(steward->follower);
    json_t *events = json_object_get(status, "feed_events");

    field_text(status, "feed", feed.name);
    field_text(status, "feed_reason", feed.reason);
    json_object_set_new(status, "feed_live", json_boolean(feed.is_live));
    field_number(events, "taken", counts->taken);
    field_number(events, "ignored", counts->ignored);
    field_number(events, "malformed", counts->malformed);
    field_number(status, "feed_backlog", follower_backlog(steward->follower).keys);
    field_number(status, "overflows", overflows);
    field_number(status, "scans", steward->scanner->finished);
    field_time(status, "last_scan", steward->scanner->last_scan);
    g_free(feed.reason);
}

static void report_patrol(const struct steward *steward, json_t *status)
{
    field_number(status, "foreign", steward->inflow->mending.wanted.count);
    field_number(status, "scans", steward->patrol->rounds.ended);
    field_time(status, "last_scan", steward->patrol->last_scan);
}

static void report_store(struct steward *steward, json_t *status)
{
    const struct catalog_totals *totals = &steward->catalog->totals;
    const struct scanner *scanner = steward->scanner;
    json_t *refused = json_object_get(status, "refused");
    bool is_scanning = scanner ? scanner_is_busy(scanner) : patrol_is_awaited(steward->patrol);

    if (steward->health.state == STORE_MISSING)
        status_set_state(status, "missing", steward->health.reason);
    else if (steward->health.state == STORE_READY)
        status_set_state(status, is_scanning ? "scanning" : "ready", NULL);
    field_number(status, "keys", totals->keys);
    field_number(status, "bytes", totals->bytes);
    field_number(status, "free_bytes", steward->health.free_bytes);
    field_number(status, "read_bytes", steward->read_bytes);
    field_number(status, "conflicts", totals->conflicts);
    if (totals->conflicts > 0)
        conflicts_visit(steward->catalog, list_conflict,
                        json_object_get(status, "recent_conflicts"));
    set_dropped(status, totals->dropped);
    field_number(refused, "sender", steward->refused.sender);
    field_number(refused, "key", steward->refused.key);
    field_number(refused, "message", steward->refused.message);
    if (scanner)
        report_feed(steward, status);
    else
        report_patrol(steward, status);
    field_time(status, "last_received", totals->last_received);
}

void status_add_target(const struct status_request *request, const char *task, json_t *target)
{
    if (!json_object_get(request->targets_by_task, task))
        json_object_set_new(request->targets_by_task, task, json_array());
    json_array_append_new(json_object_get(request->targets_by_task, task), target);
}

static void report(void *context, void *argument)
{
    struct steward *steward = context;
    const struct status_request *request = argument;
    const GPtrArray *targets = steward->outflow->targets;

    report_store(steward, request->store);
    for (guint i = 0; i < targets->len; i++) {
        struct target *target = targets->pdata[i];

        status_add_target(request, target->task->name,
                          status_of_target(target, request->link_reasons));
    }
}

void status_ask(struct steward *steward, struct status_request *request)
{
    loop_begin_look(steward->loop, report, request);
}

void status_await(struct steward *steward)
{
    loop_end_look(steward->loop);
}
