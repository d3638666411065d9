#include "controlplane/steward/key_status.h"

#include "controlplane/catalog/names.h"
#include "controlplane/steward/fields.h"
#include "controlplane/task/target.h"

enum {
    NANOSECONDS = 1000000000
};

static const char *const TYPE_NAMES[ITEM_TYPES] = {
    [ITEM_ABSENT] = "deleted",  [ITEM_FILE] = "file", [ITEM_DIRECTORY] = "directory",
    [ITEM_SYMLINK] = "symlink", [ITEM_FIFO] = "fifo", [ITEM_DEVICE] = "device",
    [ITEM_SOCKET] = "socket",
};

const char *item_type_name(enum item_type type)
{
    return TYPE_NAMES[type];
}

static const char *state_at(const struct target *target, const char *key,
                            const struct record *record, char **reason)
{
    if (target_has_flight(target, record->number))
        return "sending";
    if ((*reason = key_set_reason(&target->parked, key)) ||
        (*reason = key_set_reason(&target->held, key)))
        return "parked";
    if (!target_carries(target, key, record))
        return "not-carried";
    if (record->number >= target->lanes[target_lane_for(target, record)].subtask.next) {
        *reason = g_strdup(target->task->paused ? "the task is paused" : target->reason);
        return "pending";
    }
    return (*reason = key_set_reason(&target->superseded, key)) ? "superseded" : "in-sync";
}

static json_t *status_at_targets(const struct steward *steward, const char *key,
                                 const struct record *record)
{
    json_t *list = json_array();

    for (guint i = 0; i < steward->outflow->targets->len; i++) {
        const struct target *target = steward->outflow->targets->pdata[i];
        g_autofree char *reason = NULL;
        json_t *entry = json_object();

        field_text(entry, "task", target->task->name);
        field_text(entry, "target", target->name);
        field_text(entry, "state", state_at(target, key, record, &reason));
        field_text(entry, "reason", reason);
        json_array_append_new(list, entry);
    }
    return list;
}

static void set_version(json_t *status, const struct version *version)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc((gint64)(version->stamp / NANOSECONDS));
    g_autofree char *seconds = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");
    g_autofree char *stamp =
        g_strdup_printf("%s.%09uZ", seconds, (unsigned)(version->stamp % NANOSECONDS));
    g_autofree char *origin =
        g_strdup_printf("%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x",
                        version->origin.opened_ns, version->origin.random);

    field_text(status, "version", stamp);
    field_text(status, "origin", origin);
}

json_t *key_status(struct steward *steward, const char *key)
{
    struct record record = catalog_get(steward->catalog, key);

    if (!version_exists(&record.pedigree.version))
        return NULL;

    json_t *status = json_object();
    g_autofree const char *from =
        record.flags & RECORD_MOVED ? catalog_move(steward->catalog, key).from : NULL;

    field_text(status, "store", steward->name);
    field_key(status, "key", key);
    field_text(status, "type",
               TYPE_NAMES[record_is_tombstone(&record) ? ITEM_ABSENT : record.item.type]);
    field_number(status, "size", item_bytes(&record.item));
    set_version(status, &record.pedigree.version);
    field_time(status, "seen", record.logged_at);
    field_key(status, "moved_from", from);
    json_object_set_new(status, "targets", status_at_targets(steward, key, &record));
    return status;
}
