#include "controlplane/volume/keeper/copy.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/steward/fields.h"
#include "controlplane/volume/disk/image.h"
#include "controlplane/volume/keeper/line.h"
#include "controlplane/volume/keeper/targets.h"
#include "controlplane/volume/nbd/server.h"

#include <errno.h>

/* The lock of a daemon that was killed lasts until the kernel has wound up its ring. */
#define LOCK_PATIENCE MILLISECONDS(700)
#define REOPEN_PAUSE_SHORTEST SECONDS(1)
#define OPEN_PAUSE_LONGEST SECONDS(4)
/* Each return of a disk that keeps failing costs a recovery, so these grow much rarer. */
#define FAILURE_PAUSE_LONGEST SECONDS(60)

static void emit(const struct keeper *keeper, const char *name, const char *reason)
{
    if (!*keeper->host.listening)
        return;

    json_t *event = json_object();

    field_time(event, "time", loop_wall_clock_seconds());
    field_text(event, "event", name);
    field_text(event, "store", keeper->name);
    field_text(event, "reason", reason);
    keeper->host.events(keeper->host.context, json_pack("[o]", event));
}

static void tell(void *context, bool is_trouble, const char *text)
{
    struct keeper *keeper = context;

    (is_trouble ? log_warning : log_info)("store %s: %s", keeper->name, text);
    emit(keeper, "volume", text);
    g_free(keeper->told);
    keeper->told = g_strdup(text);
    keeper_wake(keeper);
}

static void changed(void *keeper)
{
    keeper_wake(keeper);
}

static uint64_t draw_random(void *unused)
{
    (void)unused;
    return loop_random();
}

static void set_failure(struct keeper *keeper, const char *failure)
{
    g_free(keeper->failure);
    keeper->failure = failure ? text_printable(failure) : NULL;
}

static bool open_mirror(struct keeper *keeper, GError **error)
{
    const struct store_config *store = keeper->store;
    struct image_place place = {store_volume_path(store->location), keeper->host.home};

    keeper->disk =
        image_open(keeper->ring, place, store->identity, config_is_replica(store), error);
    if (!keeper->disk)
        return false;

    struct mirror_host host = {
        .disk = keeper->disk,
        .pool = dataplane_send_pool(keeper->host.dataplane),
        .name = keeper->name,
        .backlog_max = keeper->host.memory / 2,
        .context = keeper,
        .random = draw_random,
        .changed = changed,
        .tell = tell,
    };
    struct mirror_options options = {.primary = !config_is_replica(store),
                                     .overwrite = image_may_hold_other_data(keeper->disk),
                                     .wall_time = (int64_t)(loop_wall_clock_ns() / 1000)};

    lines_lend(&host);
    keeper->mirror = mirror_open(&host, options, error);
    if (!keeper->mirror)
        g_clear_pointer(&keeper->disk, image_close);
    return keeper->mirror != NULL;
}

static void put_off_reopening(struct keeper *keeper, int64_t longest)
{
    keeper->reopening.due =
        loop_now() + back_off(&keeper->reopening.pause, REOPEN_PAUSE_SHORTEST, longest);
}

static void open_copy(struct keeper *keeper)
{
    g_autoptr(GError) error = NULL;

    if (!open_mirror(keeper, &error)) {
        if (error_is_outage(error) && loop_now() - keeper->started_at < LOCK_PATIENCE)
            return;
        set_failure(keeper, error->message);
        put_off_reopening(keeper, OPEN_PAUSE_LONGEST);
        return;
    }
    set_failure(keeper, NULL);
    keeper->phase = PHASE_OPEN;
    keeper->is_changing_role = false;
    keeper->openings++;
    keeper->opened_at = loop_now();
    keeper->reopening.due = 0;
    volume_targets_attach(keeper);
}

static void withdraw(struct keeper *keeper, const char *reason)
{
    keeper->served_size = 0;
    nbd_export_withdraw(keeper->export, reason);
}

static void closed(void *context, const char *failure)
{
    struct keeper *keeper = context;

    if (failure && !keeper->failure)
        log_warning("store %s did not stop cleanly: %s", keeper->name, failure);
    keeper->phase = PHASE_DRAINED;
    keeper_wake(keeper);
}

static void close_copy(struct keeper *keeper, const char *reason)
{
    withdraw(keeper, reason);
    keeper->phase = PHASE_CLOSING;
    mirror_close(keeper->mirror, closed, keeper);
}

static void release_copy(struct keeper *keeper)
{
    volume_targets_detach(keeper);
    g_clear_pointer(&keeper->mirror, mirror_free);
    g_clear_pointer(&keeper->disk, image_close);
    keeper->phase = PHASE_CLOSED;
}

void copy_reopen(struct keeper *keeper)
{
    keeper->reopening.due = 0;
    if (keeper->phase == PHASE_OPEN)
        close_copy(keeper, "it is being opened again");
}

void copy_try_now(struct keeper *keeper)
{
    if (keeper->phase != PHASE_CLOSED)
        return;
    keeper->reopening.due = 0;
    copy_advance(keeper);
}

static void reopen_when_due(struct keeper *keeper, const char *failure)
{
    if (keeper->reopening.due == 0) {
        if (loop_now() - keeper->opened_at > FAILURE_PAUSE_LONGEST)
            keeper->reopening.pause = 0;
        put_off_reopening(keeper, FAILURE_PAUSE_LONGEST);
    } else if (loop_now() >= keeper->reopening.due) {
        set_failure(keeper, failure);
        close_copy(keeper, keeper->failure);
    }
}

static const char *why_not_served(const struct keeper *keeper, const struct mirror_status *status)
{
    if (config_is_replica(keeper->store))
        return "it is a replica, and only the primary is served; see `spate promote`";
    return status->reason ? status->reason : "it is being opened";
}

static void follow_mirror(struct keeper *keeper)
{
    struct mirror_status status = mirror_status(keeper->mirror);

    if (!status.served) {
        withdraw(keeper, why_not_served(keeper, &status));
    } else if (keeper->served_size != status.copy.size) {
        keeper->served_size = status.copy.size;
        nbd_export_serve(keeper->export, status.copy.size);
    }
    if (status.role == COPY_FAILED)
        reopen_when_due(keeper, status.reason);
}

const char *copy_trouble(const struct keeper *keeper)
{
    if (keeper->phase != PHASE_OPEN)
        return keeper->failure;

    struct mirror_status status = mirror_status(keeper->mirror);

    return status.role == (config_is_replica(keeper->store) ? COPY_REPLICA : COPY_PRIMARY)
               ? NULL
               : status.reason;
}

bool copy_is_settling(const struct keeper *keeper)
{
    if (copy_trouble(keeper))
        return false;
    return keeper->phase != PHASE_OPEN ||
           (!config_is_replica(keeper->store) && keeper->served_size == 0);
}

static void announce_trouble(struct keeper *keeper)
{
    const char *trouble = copy_trouble(keeper);

    if (g_strcmp0(trouble, keeper->trouble) == 0 || keeper->stop_reason || keeper->is_changing_role)
        return;
    if (!trouble)
        log_info("store %s is back", keeper->name);
    else if (g_strcmp0(trouble, keeper->told) != 0)
        log_warning("store %s has stopped: %s", keeper->name, trouble);
    emit(keeper, "state", trouble);
    g_free(keeper->trouble);
    keeper->trouble = g_strdup(trouble);
}

void copy_submit(void *context, struct volume_request *request)
{
    struct keeper *keeper = context;

    if (keeper->phase == PHASE_OPEN) {
        ring_count_requests(keeper->ring, 1);
        mirror_submit(keeper->mirror, request);
        return;
    }
    g_ptr_array_add(keeper->unserved, request);
    keeper_wake(keeper);
}

static void refuse_unserved(struct keeper *keeper)
{
    while (keeper->unserved->len > 0) {
        struct volume_request *request =
            g_ptr_array_steal_index(keeper->unserved, keeper->unserved->len - 1);

        request->done(request, -ESHUTDOWN);
    }
}

void copy_advance(struct keeper *keeper)
{
    refuse_unserved(keeper);
    if (keeper->phase == PHASE_OPEN && keeper->stop_reason)
        close_copy(keeper, keeper->stop_reason);
    if (keeper->phase == PHASE_DRAINED)
        release_copy(keeper);
    if (keeper->phase == PHASE_CLOSED && !keeper->stop_reason &&
        loop_now() >= keeper->reopening.due) {
        open_copy(keeper);
        if (keeper->failure)
            withdraw(keeper, keeper->failure);
    }
    if (keeper->phase == PHASE_OPEN)
        follow_mirror(keeper);
    announce_trouble(keeper);
}
