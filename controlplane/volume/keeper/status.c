#include "controlplane/volume/keeper/status.h"

#include "controlplane/steward/fields.h"
#include "controlplane/task/hindrance.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/line.h"
#include "controlplane/volume/keeper/targets.h"
#include "controlplane/volume/nbd/server.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

static const char *const ROLE_NAMES[] = {
    [COPY_PRIMARY] = "primary", [COPY_REPLICA] = "replica", [COPY_FENCED] = "fenced",
    [COPY_BLOCKED] = "blocked", [COPY_FAILED] = "failed",
};

static void add_copy(json_t *volume, const struct copy_status *copy)
{
    field_number(volume, "size", copy->size);
    field_number(volume, "epoch", copy->epoch);
    field_number(volume, "watermark", copy->watermark);
    json_object_set_new(volume, "consistent", json_boolean(copy->consistent));
    field_number(volume, "candidate_bytes", copy->candidate_bytes);
    field_number(volume, "checked_bytes", copy->checked_bytes);
    field_number(volume, "repaired_bytes", copy->repaired_bytes);
}

static json_t *describe_own_copy(const struct mirror_status *status, unsigned clients,
                                 unsigned min_copies)
{
    json_t *volume =
        json_pack("{ss sb sb sb}", "role", ROLE_NAMES[status->role], "served", status->served,
                  "writes_wait", status->writes_wait, "promotable", status->promotable);

    add_copy(volume, &status->copy);
    field_number(volume, "sequence", status->sequence);
    field_number(volume, "clients", clients);
    field_number(volume, "copies_in_sync", status->copies_in_sync);
    field_number(volume, "min_copies", min_copies);
    field_number(volume, "active_regions", status->active_regions);
    return volume;
}

static void add_other_copy(json_t *status, bool async, const struct copy_status *copy)
{
    json_t *volume = json_pack("{ss}", "mode", async ? "async" : "sync");

    add_copy(volume, copy);
    json_object_set_new(status, "volume", volume);
}

static struct mirror_status status_while_closed(const struct store_config *store, bool has_failed)
{
    enum copy_role configured = config_is_replica(store) ? COPY_REPLICA : COPY_PRIMARY;

    return (struct mirror_status){.role = has_failed ? COPY_FAILED : configured};
}

void keeper_describe_idle_store(json_t *status, const struct store_config *store)
{
    struct mirror_status closed =
        status_while_closed(store, json_is_string(json_object_get(status, "reason")));

    json_object_set_new(status, "volume", describe_own_copy(&closed, 0, 1));
}

void keeper_describe_idle_target(json_t *status, const struct task_config *task)
{
    add_other_copy(status, task->async, &(struct copy_status){0});
}

static struct mirror_status status_of(const struct keeper *keeper)
{
    return keeper->phase == PHASE_OPEN
               ? mirror_status(keeper->mirror)
               : status_while_closed(keeper->store, keeper->failure != NULL);
}

json_t *volume_describe(const struct keeper *keeper)
{
    struct mirror_status status = status_of(keeper);

    status.served &= keeper->served_size > 0;
    return describe_own_copy(&status, nbd_export_clients(keeper->export), keeper->min_copies);
}

/* What a sparse image has left to fill its holes with. A device has none. */
static uint64_t free_bytes_at(const char *path)
{
    struct stat file;
    struct statvfs space;

    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || statvfs(path, &space) != 0)
        return 0;
    return (uint64_t)space.f_bavail * space.f_frsize;
}

static void report_store(const struct keeper *keeper, json_t *store)
{
    const char *trouble = copy_trouble(keeper);

    if (trouble)
        status_set_state(store, keeper->phase == PHASE_CLOSED ? "missing" : "blocked", trouble);
    else if (!copy_is_settling(keeper))
        status_set_state(store, "ready", status_of(keeper).reason);
    field_number(store, "bytes", status_of(keeper).copy.size);
    field_number(store, "free_bytes", free_bytes_at(store_volume_path(keeper->store->location)));
    json_object_set_new(store, "volume", volume_describe(keeper));
}

static const char *limit_of(const struct volume_target *target)
{
    const char *name = target->line ? hindrance_name(line_hindrance(target->line)) : NULL;

    return name ? name : "target";
}

/* A sync replica has whatever was answered, however much is on its way. */
static bool is_caught_up(const struct volume_target *target,
                         const struct mirror_target_status *known)
{
    return known->state == TARGET_IN_SYNC && (!target->async || known->pending_bytes == 0);
}

static void set_target_state(json_t *status, const struct volume_target *target,
                             const struct mirror_target_status *known, GHashTable *link_reasons)
{
    g_autofree char *obstacle = volume_target_obstacle(target);
    const char *link_reason = target->peer ? g_hash_table_lookup(link_reasons, target->peer) : NULL;
    bool is_out = known->state == TARGET_OUT;

    if (config_is_replica(target->keeper->store))
        status_set_state(status, "paused", obstacle);
    else if (target->paused)
        status_set_state(status, "paused", NULL);
    else if (obstacle)
        status_set_state(status, "blocked", obstacle);
    else if (is_out && link_reason)
        status_set_state(status, "unreachable", link_reason);
    else if (is_out && target->reason)
        status_set_state(status, target->refused ? "blocked" : "unreachable", target->reason);
    else if (is_caught_up(target, known))
        status_set_state(status, "in-sync", NULL);
    else
        field_text(status, "limited_by", limit_of(target));
}

static json_t *status_of_target(const struct volume_target *target, GHashTable *link_reasons)
{
    json_t *status = status_of_idle_target(target->name, NULL);
    struct mirror_target_status known = {TARGET_OUT};

    if (target->keeper->phase == PHASE_OPEN && !config_is_replica(target->keeper->store))
        known = mirror_target_status(target->mirrored);
    set_target_state(status, target, &known, link_reasons);
    field_number(status, "pending_bytes", known.pending_bytes);
    field_number(status, "done_bytes", target->sent_bytes);
    field_number(status, "lag_seconds", (uint64_t)(known.lag / SECONDS(1)));
    add_other_copy(status, target->async, &known.copy);
    return status;
}

void volume_report_status(const struct keeper *keeper, const struct status_request *request)
{
    report_store(keeper, request->store);
    for (guint i = 0; i < keeper->targets->len; i++) {
        const struct volume_target *target = keeper->targets->pdata[i];

        status_add_target(request, target->task, status_of_target(target, request->link_reasons));
    }
}
