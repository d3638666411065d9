#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/print.h"
#include "controlplane/cli/table.h"
#include "controlplane/cli/volume_notes.h"

#include <string.h>

static struct units_text size_of(const json_t *object, const char *name)
{
    return units_size(number_of(object, name));
}

/* As counts_of(), where the names are words of ours. */
static char *counters_of(const json_t *object, const char *name)
{
    return g_strdelimit(counts_of(object, name), "_", ' ');
}

static void note_counters(struct table *table, const json_t *object, const char *name,
                          const char *label)
{
    g_autofree char *counters = counters_of(object, name);

    if (*counters)
        table_note(table, "%s: %s", label, counters);
}

static void note_reason(struct table *table, const json_t *object)
{
    if (*text_of(object, "reason"))
        table_note(table, "%s", text_of(object, "reason"));
}

/* What a replica could not take as it came. */
static void note_losses(struct table *table, const json_t *object)
{
    note_counters(table, object, "dropped", "dropped, as the replica cannot or may not hold it");
    if (number_of(object, "conflicts") > 0)
        table_note(table, "%s kept aside in its .spate/conflicts/",
                   count_of(number_of(object, "conflicts"), "conflict").text);
}

static void note_limit(struct table *table, const json_t *object)
{
    double bits = number_of(object, "limit_bits_per_second");

    if (bits > 0)
        table_note(table, "limit now: %s", units_rate(bits).text);
}

static void add_peer(struct table *table, const json_t *peer)
{
    bool is_up = strcmp(text_of(peer, "state"), "up") == 0;
    size_t connections = json_array_size(json_object_get(peer, "connections"));
    g_autofree char *round_trip =
        is_up ? g_strdup_printf("%.1f ms", number_of(peer, "rtt_ms")) : g_strdup("-");
    g_autofree char *packet_size =
        is_up ? g_strdup_printf("%.0f", number_of(peer, "packet_size")) : g_strdup("-");

    table_row(table, "%s\t%s\t%s\t%.2f%%\t%s\t%s\t%s", text_of(peer, "name"),
              text_of(peer, "state"), round_trip, 100 * number_of(peer, "loss"), packet_size,
              size_of(peer, "sent_bytes").text, size_of(peer, "received_bytes").text);
    note_reason(table, peer);
    if (connections > 1)
        table_note(table, "%zu connections, one for each core", connections);
    note_limit(table, peer);
}

static void note_feed(struct table *table, const json_t *store)
{
    const char *reason = text_of(store, "feed_reason");

    if (*reason)
        table_note(table, "feed: %s", reason);
    note_counters(table, store, "feed_events", "events");
    if (number_of(store, "feed_backlog") > 0)
        table_note(table, "%s from the feed yet to be looked at",
                   count_of(number_of(store, "feed_backlog"), "key").text);
    if (number_of(store, "overflows") > 0)
        table_note(table, "the feed overflowed %s; scans mend that",
                   count_of(number_of(store, "overflows"), "time").text);
}

static void add_store(struct table *table, const json_t *store)
{
    const char *feed = text_of(store, "feed");
    const char *location = text_of(store, "location");
    const json_t *conflict;

    table_row(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", text_of(store, "name"),
              text_of(volume_of(store) ? volume_of(store) : store, "role"), text_of(store, "state"),
              *feed ? feed : "-", amount_of(store, "keys", "bytes").text,
              knows_free_space(store) ? size_of(store, "free_bytes").text : "-", location);
    if (*text_of(store, "endpoint"))
        table_note(table, "at %s", text_of(store, "endpoint"));
    note_reason(table, store);
    if (volume_of(store))
        note_volume(table, volume_of(store));
    note_feed(table, store);
    if (number_of(store, "foreign") > 0)
        table_note(table, "%s changed here, to be mended by its masters",
                   count_of(number_of(store, "foreign"), "key").text);
    note_counters(table, store, "refused", "refused");
    note_losses(table, store);
    for (size_t i = 0; (conflict = element_of(store, "recent_conflicts", i)); i++)
        table_note(table, "  %s: %s; kept as %s", text_of(conflict, "key"),
                   text_of(conflict, "why"), text_of(conflict, "kept_as"));
}

/* Lists the keys of `list`, which are the first of `counter`: names, or objects with a reason. */
static void note_keys(struct table *table, const json_t *target, const char *counter,
                      const char *list, const char *meaning)
{
    double count = number_of(target, counter);
    const json_t *key;
    size_t shown = 0;

    if (count > 0)
        table_note(table, "%s %s:", count_of(count, "key").text, meaning);
    for (; (key = element_of(target, list, shown)); shown++) {
        const char *name = json_is_string(key) ? json_string_value(key) : text_of(key, "key");
        const char *reason = text_of(key, "reason");

        table_note(table, "  %s%s%s", *name ? name : ".", *reason ? ": " : "", reason);
    }
    if (count > (double)shown)
        table_note(table, "  and %.0f more", count - (double)shown);
}

/* What waits for the operator. */
static void note_holds(struct table *table, const json_t *task, const json_t *target)
{
    const char *name = text_of(task, "name");
    double held = number_of(target, "held_deletes");

    if (has_text(target, "state", "paused") && !*text_of(target, "reason"))
        table_note(table, "to go on, run `spate task resume %s`", name);
    if (held > 0)
        table_note(table, "%s held; if that is meant, run `spate task resume %s --confirm-deletes`",
                   count_of(held, "delete").text, name);
}

static void add_task(struct table *table, const json_t *task)
{
    const json_t *target;

    for (size_t i = 0; (target = element_of(task, "targets", i)); i++) {
        const char *limited_by = text_of(target, "limited_by");

        table_row(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", text_of(task, "name"),
                  text_of(task, "source"), text_of(target, "target"), text_of(target, "state"),
                  amount_of(target, "pending_keys", "pending_bytes").text,
                  units_time(number_of(target, "lag_seconds")).text,
                  *limited_by ? limited_by : "-");
        note_reason(table, target);
        if (volume_of(target))
            note_volume_target(table, volume_of(target));
        note_limit(table, task);
        if (number_of(target, "saved_bytes") > 0)
            table_note(table, "%s; %s saved",
                       flag_of(target, "compressing") ? "compressing" : "not compressing now",
                       size_of(target, "saved_bytes").text);
        if (number_of(target, "delta_saved_bytes") > 0)
            table_note(table, "%s saved by deltas", size_of(target, "delta_saved_bytes").text);
        if (*text_of(target, "beyond"))
            table_note(table, "lagging beyond it: %s", text_of(target, "beyond"));
        note_holds(table, task, target);
        note_keys(table, target, "parked", "parked_keys", "parked, to be tried again");
        note_keys(table, target, "superseded", "superseded_keys", "newer at the target");
        note_losses(table, target);
    }
}

static void add_member(struct table *table, const json_t *member)
{
    g_autofree char *ranges = counts_of(member, "ranges");

    table_row(table, "%s\t%s\t%s\t%s", text_of(member, "name"), text_of(member, "state"),
              has_text(member, "state", "silent") ? "-"
                                                  : count_of(number_of(member, "keys"), "key").text,
              *ranges ? ranges : "-");
    note_reason(table, member);
    if (*text_of(member, "warning") && !has_text(member, "reason", text_of(member, "warning")))
        table_note(table, "%s", text_of(member, "warning"));
}

static void print_section(const json_t *status, const char *name, const char *headings,
                          void (*add)(struct table *table, const json_t *entry))
{
    struct table *table = table_new(headings);
    const json_t *entry;

    putchar('\n');
    if (!element_of(status, name, 0))
        printf("No %s.\n", name);
    for (size_t i = 0; (entry = element_of(status, name, i)); i++)
        add(table, entry);
    table_print(table);
}

static bool has_volume(const json_t *status)
{
    const json_t *store;

    for (size_t i = 0; (store = element_of(status, "stores", i)); i++)
        if (volume_of(store))
            return true;
    return false;
}

void print_status(const json_t *status)
{
    g_autofree char *refused = counters_of(status, "refused");
    g_autofree char *http = counters_of(status, "http");

    printf("Site %s: spated %s on %s\n", text_of(status, "site"), text_of(status, "version"),
           text_of(status, "nic"));
    if (*text_of(status, "nbd") && has_volume(status))
        printf("  volumes are served on %s\n", text_of(status, "nbd"));
    if (*refused)
        printf("  refused from the network: %s\n", refused);
    if (*http)
        printf("  on --http: %s\n", http);
    if (json_object_get(status, "members"))
        print_section(status, "members", "MEMBER\tSTATE\tHOLDS\tRANGES", add_member);
    print_section(status, "peers", "PEER\tSTATE\tRTT\tLOSS\tPACKET\tSENT\tRECEIVED", add_peer);
    print_section(status, "stores", "STORE\tROLE\tSTATE\tFEED\tHOLDS\tFREE\tLOCATION", add_store);
    print_section(status, "tasks", "TASK\tSOURCE\tTARGET\tSTATE\tPENDING\tLAG\tLIMITED BY",
                  add_task);
}
