#include "controlplane/replica/inflow.h"

#include "controlplane/replica/burden.h"
#include "controlplane/replica/claims.h"
#include "controlplane/replica/doubts.h"
#include "controlplane/replica/fences.h"
#include "controlplane/replica/judge.h"
#include "controlplane/replica/landing.h"
#include "controlplane/replica/slave.h"

#define EXPIRY_PAUSE SECONDS(60)

enum {
    REMOTE_SHARE_MAX = 8
};

size_t dock_share(const struct dock *dock, size_t count, size_t usual)
{
    const struct store *store = dock->inflow->steward->store;

    /* A bucket runs a batch's requests side by side. */
    if (!store->is_remote || store->is_flat)
        return MAX(usual, 1);
    return CLAMP(count / dock->worker_count, 1, REMOTE_SHARE_MAX);
}

static void expire_history(struct job *job)
{
    struct inflow *inflow = CONTAINER_OF(job, struct inflow, expiry);
    struct store *store = inflow->steward->store;

    inflow->expiry_result = store->calls->expire(store);
}

static void history_expired(struct job *job)
{
    struct inflow *inflow = CONTAINER_OF(job, struct inflow, expiry);

    timer_start(&inflow->expiry_timer, inflow->expiry_result > 0 ? 0 : EXPIRY_PAUSE);
}

static void begin_expiry(void *context)
{
    struct inflow *inflow = context;

    if (!inflow->steward->stopping)
        workers_submit(inflow->steward->lookers, &inflow->expiry, expire_history, history_expired);
}

static void dock_init(struct dock *dock, struct inflow *inflow, bool is_live)
{
    struct loop *loop = inflow->steward->loop;

    unsigned workers = steward_workers(inflow->steward);

    *dock = (struct dock){inflow, is_live, workers_new(loop, workers), .worker_count = workers};
    if (inflow->steward->store->is_flat)
        dock->publishers = workers_new(loop, 2 * workers);
    dock->unjudged = g_ptr_array_new();
    dock->staged = g_ptr_array_new();
    timer_init(&dock->judge_timer, loop, judge_waiting, dock);
    timer_init(&dock->landing_timer, loop, landing_consider, dock);
}

static void dock_clear(struct dock *dock)
{
    timer_stop(&dock->landing_timer);
    timer_stop(&dock->judge_timer);
    g_ptr_array_unref(dock->staged);
    g_ptr_array_unref(dock->unjudged);
    g_clear_pointer(&dock->publishers, workers_free);
    workers_free(dock->workers);
}

/* GLib's takes a byte a step, and keys can be long. */
static guint hash_quickly(const void *key)
{
    return (guint)key_hash(key);
}

struct inflow *inflow_new(struct steward *steward)
{
    struct inflow *inflow = g_new0(struct inflow, 1);

    inflow->steward = steward;
    inflow->key_holders = g_hash_table_new(hash_quickly, g_str_equal);
    inflow->group_holders = g_hash_table_new(g_int64_hash, g_int64_equal);
    inflow->departures = g_hash_table_new(g_str_hash, g_str_equal);
    inflow->linkers = g_hash_table_new(hash_quickly, g_str_equal);
    inflow->checkpointers = workers_new(steward->loop, workers_default());
    inflow->fences = fences_new();
    inflow->doubts = doubts_new(steward);
    mend_init(&inflow->mending, steward);
    dock_init(&inflow->docks[false], inflow, false);
    dock_init(&inflow->docks[true], inflow, true);
    timer_init(&inflow->expiry_timer, steward->loop, begin_expiry, inflow);
    timer_start(&inflow->expiry_timer, SECONDS(1));
    return inflow;
}

void inflow_free(struct inflow *inflow)
{
    g_assert(inflow_is_idle(inflow));
    timer_stop(&inflow->expiry_timer);
    mend_clear(&inflow->mending);
    doubts_free(inflow->doubts);
    fences_free(inflow->fences);
    dock_clear(&inflow->docks[true]);
    dock_clear(&inflow->docks[false]);
    workers_free(inflow->checkpointers);
    g_hash_table_unref(inflow->linkers);
    g_hash_table_unref(inflow->departures);
    g_hash_table_unref(inflow->group_holders);
    g_hash_table_unref(inflow->key_holders);
    g_free(inflow);
}

bool inflow_is_idle(const struct inflow *inflow)
{
    return inflow->docks[false].arrivals + inflow->docks[true].arrivals == 0;
}

void inflow_admit(struct inflow *inflow, struct stream *stream, const char *sender,
                  const struct greeting *greeting)
{
    struct dock *dock = &inflow->docks[greeting->live];
    const char *excess = burden_bars_stream(inflow, sender);

    if (excess) {
        exchange_turn_away(stream, excess);
        return;
    }
    slave_open(inflow, stream, sender, greeting);
    dock->worker_count = 1;
    for (const GList *link = inflow->slaves.head; link; link = link->next) {
        const struct slave *slave = link->data;

        if (slave->dock == dock)
            dock->worker_count = MAX(dock->worker_count, slave->workers);
    }
    workers_resize(dock->workers, dock->worker_count);
}

static void refuse_unless_accepted(void *data, void *accept)
{
    struct slave *slave = data;

    if (!g_strv_contains(accept, slave->sender))
        slave_close(slave, NULL);
}

/* The sender comes again, and is then told why it is refused. */
void inflow_keep_only(struct inflow *inflow, GStrv accept)
{
    inflow->mending.masters = g_strv_length(accept);
    g_queue_foreach(&inflow->slaves, refuse_unless_accepted, accept);
}

void inflow_close_slaves(struct inflow *inflow, const char *refusal)
{
    while (inflow->slaves.head)
        slave_close(inflow->slaves.head->data, refusal);
    landing_consider(&inflow->docks[false]);
}

static void pass_on_check(void *slave, void *unused)
{
    (void)unused;
    slave_answer_if_ready(slave);
}

void inflow_store_checked(struct inflow *inflow)
{
    g_queue_foreach(&inflow->slaves, pass_on_check, NULL);
}

void inflow_feed_flushed(struct inflow *inflow)
{
    claims_admit_minted(inflow);
}

void inflow_report(struct inflow *inflow)
{
    for (GList *link = inflow->slaves.head; link; link = link->next)
        slave_report(link->data, 0);
}
