#include "controlplane/steward/health.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/catalog.h"
#include "controlplane/feed/follower.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/patrol.h"
#include "controlplane/replica/recovery.h"
#include "controlplane/steward/events.h"
#include "controlplane/task/outflow.h"

#include <errno.h>

#define CHECK_PAUSE SECONDS(2)
/* Each look at a bucket may be paid for. */
#define BUCKET_CHECK_PAUSE SECONDS(60)
#define DRAIN_PAUSE MILLISECONDS(10)

struct check {
    struct job job;
    struct steward *steward;
    uint64_t free_bytes;
    GError *error;
};

static void change_state(struct steward *steward, const char *reason)
{
    struct health *health = &steward->health;
    enum store_state before = health->state;
    char *printable = reason ? text_printable(reason) : NULL;

    if (printable && g_strcmp0(printable, health->reason) != 0)
        log_warning("store %s has stopped: %s", steward->name, printable);
    if (!printable && health->reason)
        log_info("store %s is back", steward->name);
    if (g_strcmp0(printable, health->reason) != 0)
        event_emit(steward, &(struct event_fields){"state", .reason = printable});
    g_free(health->reason);
    health->reason = printable;
    health->state = reason ? STORE_MISSING : STORE_READY;

    /* A root that went away may have taken half a landing with it. */
    health->needs_recovery |= reason && steward->inflow;
    if (steward->follower && health->state != before)
        follower_store_changed(steward->follower);
}

static void end_check(struct steward *steward, const char *reason)
{
    struct health *health = &steward->health;

    if (steward->stopping)
        return;
    health->checks.ended = health->checks.begun;
    change_state(steward, reason);
    if (steward->patrol)
        patrol_store_checked(steward->patrol);
    if (steward->inflow)
        inflow_store_checked(steward->inflow);
    outflow_wake(steward->outflow);
    int64_t pause = steward->store->is_flat && !reason ? BUCKET_CHECK_PAUSE : CHECK_PAUSE;

    timer_start(&health->timer, rounds_served(&health->checks, health->wanted) ? pause : 0);
}

static void recovered(struct steward *steward, int error)
{
    g_autofree char *reason = NULL;

    steward->health.needs_recovery = error < 0;
    steward->health.failed_recoveries = error < 0 ? steward->health.failed_recoveries + 1 : 0;
    steward->health.is_outage = error == -STORE_EUNREACHABLE || error == -STORE_ESERVER;
    if (error < 0)
        reason = g_strdup_printf("cannot finish what was landing: %s", store_strerror(error));
    end_check(steward, reason);
}

static void check_root(struct job *job)
{
    struct check *check = CONTAINER_OF(job, struct check, job);
    struct store *store = check->steward->store;

    store->calls->check(store, &check->free_bytes, &check->error);
}

static void root_checked(struct job *job)
{
    g_autofree struct check *check = CONTAINER_OF(job, struct check, job);
    g_autoptr(GError) error = check->error;
    struct steward *steward = check->steward;
    struct health *health = &steward->health;

    health->is_outage = error_is_outage(error);
    health->free_bytes = error ? 0 : check->free_bytes;
    if (error || !health->needs_recovery || steward->stopping) {
        end_check(steward, error ? error->message : NULL);
    } else if (inflow_is_idle(steward->inflow)) {
        recovery_start(steward, recovered);
    } else {
        /* Recovery would sweep away what is still staged. This round begins again. */
        health->checks.begun--;
        timer_start(&health->timer, DRAIN_PAUSE);
    }
}

static void begin_check(void *context)
{
    struct steward *steward = context;
    struct health *health = &steward->health;

    if (health->checks.begun > health->checks.ended || steward->stopping)
        return;

    if (catalog_build_indexes(steward->catalog)) {
        timer_start(&health->timer, 0);
        return;
    }
    struct check *check = g_new0(struct check, 1);

    health->checks.begun++;
    check->steward = steward;
    workers_submit(steward->upkeep, &check->job, check_root, root_checked);
}

uint64_t health_check(struct steward *steward)
{
    struct health *health = &steward->health;

    timer_start(&health->timer, 0);
    health->wanted = MAX(health->wanted, rounds_ticket(&health->checks));
    return rounds_ticket(&health->checks);
}

void health_note_error(struct steward *steward, int error)
{
    if (error == -ENOMEDIUM || error == -STORE_EUNREACHABLE)
        health_check(steward);
}

void health_demand_recovery(struct steward *steward)
{
    steward->health.needs_recovery = true;
    steward->health.state = STORE_OPENING;
    if (steward->follower)
        follower_store_changed(steward->follower);
    inflow_close_slaves(steward->inflow, NULL);
    health_check(steward);
}

void health_start(struct steward *steward)
{
    steward->health.needs_recovery = steward->inflow != NULL;
    timer_init(&steward->health.timer, steward->loop, begin_check, steward);
    health_check(steward);
}

void health_stop(struct steward *steward)
{
    timer_stop(&steward->health.timer);
}
