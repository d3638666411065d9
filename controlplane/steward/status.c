#include "controlplane/steward/status.h"

#include "controlplane/base/text.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/task/trouble.h"

enum {
    LISTED_MAX = 10
};

static const char *const DROPPED_NAMES[DROPPED_KINDS] = {
    [DROPPED_OWNER] = "owner",         [DROPPED_SETID] = "setid",
    [DROPPED_XATTR] = "xattr",         [DROPPED_ACL] = "acl",
    [DROPPED_MODE] = "mode",           [DROPPED_TIME] = "time",
    [DROPPED_HARD_LINK] = "hard_link", [DROPPED_DEVICE] = "device",
    [DROPPED_SOCKET] = "socket",
};

static void set_number(json_t *object, const char *name, uint64_t number)
{
    json_object_set_new(object, name, json_integer((json_int_t)MIN(number, INT64_MAX)));
}

/* Takes over `text`, which is printable or NULL. */
static void set_text(json_t *object, const char *name, char *text)
{
    json_object_set_new(object, name, text ? json_string(text) : json_null());
    g_free(text);
}

static void set_time(json_t *object, const char *name, uint64_t seconds)
{
    g_autoptr(GDateTime) time = seconds ? g_date_time_new_from_unix_utc((gint64)seconds) : NULL;

    set_text(object, name, time ? g_date_time_format_iso8601(time) : NULL);
}

static void set_state(json_t *object, const char *state, const char *reason)
{
    json_object_set_new(object, "state", json_string(state));
    set_text(object, "reason", reason ? text_printable(reason) : NULL);
}

static void set_dropped(json_t *object, const uint64_t *dropped)
{
    for (size_t kind = 0; kind < DROPPED_KINDS; kind++) {
        if (dropped[kind] > 0)
            set_number(json_object_get(object, "dropped"), DROPPED_NAMES[kind], dropped[kind]);
    }
}

json_t *status_of_idle_store(const struct store_config *store, const char *reason)
{
    g_autofree char *location = text_escape(store->location);
    json_t *status = json_pack(
        "{ss ss ss sn sn si si si si si s[] s{} s{si si si} sn sn}", "name", store->name,
        "location", location, "role", store->accept[0] ? "replica" : "source", "state", "reason",
        "keys", 0, "bytes", 0, "free_bytes", 0, "read_bytes", 0, "conflicts", 0, "recent_conflicts",
        "dropped", "refused", "sender", 0, "key", 0, "message", 0, "last_scan", "last_received");

    set_state(status, reason ? "missing" : "opening", reason);
    return status;
}

json_t *status_of_idle_target(const char *name, const char *reason)
{
    json_t *status = json_pack(
        "{ss sn sn si si si si si si s[] si s[] si s{}}", "target", name, "state", "reason",
        "pending_keys", 0, "pending_bytes", 0, "lag_seconds", 0, "done_keys", 0, "done_bytes", 0,
        "parked", 0, "parked_keys", "superseded", 0, "superseded_keys", "conflicts", 0, "dropped");

    set_state(status, reason ? "blocked" : "syncing", reason);
    return status;
}

static void list_member(void *list, const struct key_set_member *member)
{
    json_t *entry = json_object();

    set_text(entry, "key", trouble_name_key(member->key));
    set_text(entry, "reason", text_printable(member->reason));
    set_time(entry, "since", member->since);
    json_array_append_new(list, entry);
}

static bool list_superseded(void *list, const struct key_set_member *member)
{
    list_member(list, member);
    return json_array_size(list) < LISTED_MAX;
}

static uint64_t lag_of(const struct target *target)
{
    const GList *first = target->flights.in_order.head;
    uint64_t now = loop_wall_clock_seconds();
    uint64_t since = first ? ((const struct flight *)first->data)->record.logged_at
                           : subtask_backlog_since(&target->history);

    if (since == 0)
        since = now;
    if (target->parked.count > 0)
        since = MIN(since, target->parked.oldest);
    return now - MIN(since, now);
}

static void set_target_state(json_t *status, const struct target *target, GHashTable *link_reasons)
{
    const struct steward *steward = target->steward;
    const char *link_reason = target->peer ? g_hash_table_lookup(link_reasons, target->peer) : NULL;
    bool is_behind = target->history.cursor < steward->catalog->totals.head;
    bool is_looking = steward->health.state != STORE_READY ||

                      (steward->scanner && scanner_is_busy(steward->scanner));

    if (steward->health.state == STORE_MISSING) {
        g_autofree char *reason = g_strconcat("at the source: ", steward->health.reason, NULL);

        set_state(status, "blocked", reason);
    } else if (target->state != TARGET_OPEN && link_reason) {
        set_state(status, "unreachable", link_reason);
    } else if (target->reason) {
        set_state(status, target->refused ? "blocked" : "unreachable", target->reason);
    } else if (!is_behind && trouble_count(target) > 0) {
        g_autofree char *reason = trouble_describe(target);

        set_state(status, "blocked", reason);
    } else if (!is_behind && !is_looking && target->state == TARGET_OPEN) {
        set_state(status, "in-sync", NULL);
    }
}

static json_t *status_of_target(const struct target *target, GHashTable *link_reasons)
{
    json_t *status = status_of_idle_target(target->name, NULL);

    set_target_state(status, target, link_reasons);
    set_number(status, "pending_keys",
               target->history.backlog_keys + target->flights.keys + target->parked.count);
    set_number(status, "pending_bytes",
               target->history.backlog_bytes + target->flights.unsent_bytes + target->parked.bytes);
    set_number(status, "lag_seconds", lag_of(target));
    set_number(status, "done_keys", target->done_keys);
    set_number(status, "done_bytes", target->done_bytes);
    set_number(status, "parked", trouble_count(target));
    trouble_visit(target, LISTED_MAX, list_member, json_object_get(status, "parked_keys"));
    set_number(status, "superseded", target->superseded.count);
    if (target->superseded.count > 0) {
        key_set_visit(&target->superseded, NULL, list_superseded,
                      json_object_get(status, "superseded_keys"));
    }
    set_number(status, "conflicts", target->report.conflicts);
    set_dropped(status, target->report.dropped);
    return status;
}

static bool list_conflict(void *list, const struct conflict *conflict)
{
    json_t *entry = json_object();

    set_text(entry, "key", trouble_name_key(conflict->key));
    set_text(entry, "kept_as", text_escape(conflict->kept_as));
    json_object_set_new(entry, "why", json_string(conflict_cause_text(conflict->cause)));
    set_time(entry, "time", conflict->time);
    json_array_append_new(list, entry);
    return json_array_size(list) < LISTED_MAX;
}

static void report_store(struct steward *steward, json_t *status)
{
    const struct catalog_totals *totals = &steward->catalog->totals;
    const struct scanner *scanner = steward->scanner;
    json_t *refused = json_object_get(status, "refused");

    if (steward->health.state == STORE_MISSING)
        set_state(status, "missing", steward->health.reason);
    else if (steward->health.state == STORE_READY)
        set_state(status, scanner && scanner_is_busy(scanner) ? "scanning" : "ready", NULL);
    set_number(status, "keys", totals->keys);
    set_number(status, "bytes", totals->bytes);
    set_number(status, "free_bytes", steward->health.free_bytes);
    set_number(status, "read_bytes", steward->read_bytes);
    set_number(status, "conflicts", totals->conflicts);
    if (totals->conflicts > 0)
        conflicts_visit(steward->catalog, list_conflict,
                        json_object_get(status, "recent_conflicts"));
    set_dropped(status, totals->dropped);
    set_number(refused, "sender", steward->refused.sender);
    set_number(refused, "key", steward->refused.key);
    set_number(refused, "message", steward->refused.message);
    set_time(status, "last_scan", scanner ? scanner->last_scan : 0);
    set_time(status, "last_received", steward->last_received);
}

void status_report(struct steward *steward, const struct status_request *request)
{
    const GPtrArray *targets = steward->outflow->targets;

    report_store(steward, request->store);
    for (guint i = 0; i < targets->len; i++) {
        const struct target *target = targets->pdata[i];
        const char *task = target->task->name;

        if (!json_object_get(request->targets_by_task, task))
            json_object_set_new(request->targets_by_task, task, json_array());
        json_array_append_new(json_object_get(request->targets_by_task, task),
                              status_of_target(target, request->link_reasons));
    }
}
