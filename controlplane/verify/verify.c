#include "controlplane/verify/verify.h"

#include "controlplane/steward/hashing.h"
#include "controlplane/steward/health.h"
#include "controlplane/steward/holding.h"
#include "controlplane/store/emptiness.h"
#include "controlplane/task/target.h"
#include "controlplane/verify/findings.h"
#include "controlplane/verify/scope.h"
#include "controlplane/verify/suspects.h"
#include "controlplane/verify/sweep.h"
#include "controlplane/verify/tour.h"

#include <errno.h>

/* The arguments of a call from the control thread, which waits for it. */
struct order {
    struct steward *steward;
    const struct verify_request *request;
    uint64_t number;
};

struct audit *audit_ref(struct audit *audit)
{
    return g_rc_box_acquire(audit);
}

static void audit_clear(void *data)
{
    struct audit *audit = data;

    for (size_t i = 0; i < audit->party_count; i++)
        party_clear(&audit->parties[i]);
    g_clear_pointer(&audit->keys, g_array_unref);
    g_free(audit->failure);
}

void audit_unref(struct audit *audit)
{
    g_rc_box_release_full(audit, audit_clear);
}

void audit_wake(struct audit *audit)
{
    if (!audit->closed)
        timer_start(&audit->pump, 0);
}

static void fail(struct audit *audit, const char *reason)
{
    if (!audit->failure)
        audit->failure = g_strdup_printf("store %s: %s", audit->steward->name, reason);
    audit_wake(audit);
}

bool audit_is_live(struct audit *audit)
{
    if (audit->closed || audit->failure)
        return false;
    audit->has_lost_keys = audit->keys && !(steward_may_send(audit->steward) &&
                                            scope_is_within(audit->keys, audit->held));
    if (audit->has_lost_keys)
        fail(audit, "some of its keys have left this member");
    return !audit->has_lost_keys;
}

void audit_note_error(struct audit *audit, int error)
{
    if (error == -ENOMEDIUM)
        fail(audit, store_strerror(error));
    else if (!audit->closed)
        health_note_error(audit->steward, error);
}

static void close_audit(struct audit *audit)
{
    audit->closed = true;
    sideline_leave(audit->steward, &audit->sideline);
    timer_stop(&audit->pump);
    for (size_t i = 0; i < audit->party_count; i++)
        party_close(&audit->parties[i]);
    g_clear_pointer(&audit->tour, tour_free);
    if (audit->held)
        holding_untrack(audit->steward->holding, audit->held);
    workers_free(audit->workers);
    findings_close(audit);
    audit_unref(audit);
}

static void finish(struct audit *audit)
{
    findings_tell_last(audit);
    close_audit(audit);
}

static void stop(struct sideline *sideline, const char *reason)
{
    struct audit *audit = CONTAINER_OF(sideline, struct audit, sideline);

    fail(audit, reason);
    finish(audit);
}

/* One that is live, or NULL. Sets `all_ready` if every live one has answered. */
static struct party *review_parties(struct audit *audit, bool *all_ready)
{
    struct party *live = NULL;

    *all_ready = true;
    for (size_t i = 0; i < audit->party_count; i++) {
        if (!party_is_live(&audit->parties[i]))
            continue;
        live = &audit->parties[i];
        *all_ready = *all_ready && live->welcomed;
    }
    return live;
}

/* Returns whether it has nothing left to do. */
static bool advance_party(struct party *party, bool is_swept)
{
    if (!party_is_live(party))
        return true;
    sweep_pages(party);

    bool all_found = is_swept && party->listed && party->page_count == 0;

    suspects_advance(party, all_found);
    return all_found && suspects_are_done(party->suspects);
}

/* Returns whether all is done. */
static bool advance(struct audit *audit)
{
    bool all_ready;
    const struct party *live = review_parties(audit, &all_ready);

    if (!live || !all_ready)
        return !live;
    sweep_source(audit, party_target(live)->task->filter);

    bool is_swept = audit->sweeps == 0 && tour_is_over(audit->tour);
    bool is_done = true;

    for (size_t i = 0; i < audit->party_count; i++)
        is_done &= advance_party(&audit->parties[i], is_swept);
    return is_done;
}

static void glance(struct job *job)
{
    struct audit *audit = CONTAINER_OF(job, struct audit, glance.job);

    audit->glance.shows_content = store_shows_content(audit->steward->store);
}

static void glanced(struct job *job)
{
    struct audit *audit = CONTAINER_OF(job, struct audit, glance.job);

    audit->glance.is_done = true;
    audit_wake(audit);
    audit_unref(audit);
}

static bool has_glanced(struct audit *audit)
{
    if (audit->keys && !audit->glance.is_begun) {
        audit->glance.is_begun = true;
        workers_submit(audit->steward->lookers, &audit_ref(audit)->glance.job, glance, glanced);
    }
    return !audit->keys || audit->glance.is_done;
}

static void pump(void *context)
{
    struct audit *audit = context;
    const struct health *health = &audit->steward->health;

    if (audit_is_live(audit) && !rounds_served(&health->checks, audit->check))
        return;
    if (health->state == STORE_MISSING)
        fail(audit, health->reason);
    if (audit->failure || (has_glanced(audit) && advance(audit)))
        finish(audit);
}

static GPtrArray *targets_of(const struct outflow *outflow, const char *task)
{
    GPtrArray *targets = g_ptr_array_new();

    for (guint i = 0; i < outflow->targets->len; i++) {
        struct target *target = outflow->targets->pdata[i];

        if (strcmp(target->task->name, task) == 0)
            g_ptr_array_add(targets, target);
    }
    return targets;
}

static const char *refusal_of(const struct steward *steward, const struct verify_request *request,
                              const GPtrArray *targets)
{
    if (targets->len == 0)
        return "the task is not running";
    if (request->force)
        return "only a volume's repair can be forced; leave out --force";
    if (request->repair && ((const struct target *)targets->pdata[0])->task->paused)
        return "a paused task cannot repair; run `spate task resume`";
    if (request->extras && steward->inflow && !outflow_store_is_whole(steward->outflow))
        return "the first copy to the source has not finished, so it cannot tell what is extra; "
               "leave out --extras";
    return NULL;
}

static void begin(void *context)
{
    const struct order *order = context;
    struct steward *steward = order->steward;
    g_autoptr(GPtrArray) targets = targets_of(steward->outflow, order->request->task);
    const char *refusal = refusal_of(steward, order->request, targets);
    size_t party_count = refusal ? 0 : targets->len;
    struct audit *audit = g_rc_box_alloc0(sizeof(*audit) + party_count * sizeof(struct party));

    audit->steward = steward;
    audit->key = hashing_draw_key();
    audit->request = *order->request;
    audit->request.task = NULL;
    audit->request.keys = NULL;
    audit->failure = g_strdup(refusal);
    if (order->request->keys && !refusal) {
        audit->keys = key_ranges_copy(order->request->keys);
        audit->held = holding_track(steward->holding, audit->keys);
    }
    audit->sideline = (struct sideline){.stop = stop, .wake = &audit->pump};
    audit->workers = workers_new(steward->loop, steward_workers(steward));
    audit->check = health_check(steward);
    audit->party_count = party_count;
    timer_init(&audit->pump, steward->loop, pump, audit);
    sideline_join(steward, &audit->sideline);
    findings_open(audit);
    for (size_t i = 0; i < party_count; i++) {
        party_init(&audit->parties[i], audit, targets->pdata[i]);
        if (audit->request.repair)
            target_open_soon(targets->pdata[i]);
    }
    audit_wake(audit);
}

void verify_begin(struct steward *steward, const struct verify_request *request)
{
    loop_call(steward->loop, begin, &(struct order){steward, .request = request});
}

static struct audit *find_audit(const struct order *order)
{
    for (const GList *link = order->steward->sidelines.head; link; link = link->next) {
        struct sideline *sideline = link->data;
        struct audit *audit = CONTAINER_OF(sideline, struct audit, sideline);

        if (sideline->stop == stop && audit->request.number == order->number)
            return audit;
    }
    return NULL;
}

static void resume(void *order)
{
    struct audit *audit = find_audit(order);

    if (audit)
        findings_resume(audit);
}

void verify_resume(struct steward *steward, uint64_t number)
{
    loop_call(steward->loop, resume, &(struct order){steward, .number = number});
}

static void cancel(void *order)
{
    struct audit *audit = find_audit(order);

    if (audit)
        close_audit(audit);
}

void verify_cancel(struct steward *steward, uint64_t number)
{
    loop_call(steward->loop, cancel, &(struct order){steward, .number = number});
}
