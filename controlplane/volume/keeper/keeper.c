/* A keeper's turns, and the control thread's calls, each of which it waits for. */
#include "controlplane/volume/keeper/keeper.h"

#include "controlplane/config/entry.h"
#include "controlplane/steward/exchange.h"
#include "controlplane/volume/keeper/chores.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/line.h"
#include "controlplane/volume/keeper/status.h"
#include "controlplane/volume/keeper/targets.h"
#include "controlplane/volume/nbd/server.h"

struct call {
    struct keeper *keeper;
    const char *text;
    uint64_t number;
    const void *subject;
    struct stream *stream;
};

static void call(void (*function)(void *context), struct call arguments)
{
    ring_call(arguments.keeper->ring, function, &arguments);
}

static void advance_chores(struct keeper *keeper)
{
    GList *next;

    for (GList *link = keeper->chores.head; link; link = next) {
        struct chore *chore = link->data;

        next = link->next;
        if (chore->advance(keeper, chore)) {
            g_queue_delete_link(&keeper->chores, link);
            chore->free(chore);
        }
    }
}

static void publish_settling(struct keeper *keeper)
{
    bool is_settling = copy_is_settling(keeper);

    if (is_settling == keeper->is_settling)
        return;
    g_mutex_lock(&keeper->settling_lock);
    keeper->is_settling = is_settling;
    g_cond_signal(&keeper->settled);
    g_mutex_unlock(&keeper->settling_lock);
}

static void export_freed(void *context)
{
    struct keeper *keeper = context;

    keeper->export = NULL;
    ring_stop(keeper->ring);
}

static void review(struct keeper *keeper)
{
    copy_advance(keeper);
    volume_targets_advance(keeper);
    advance_chores(keeper);
    publish_settling(keeper);
    if (keeper->stop_reason && keeper->phase == PHASE_CLOSED && !keeper->is_leaving) {
        keeper->is_leaving = true;
        nbd_export_free(keeper->export, export_freed, keeper);
    }
}

static void run_review(struct errand *errand)
{
    struct keeper *keeper = CONTAINER_OF(errand, struct keeper, review);

    keeper->is_review_posted = false;
    review(keeper);
}

void keeper_wake(struct keeper *keeper)
{
    if (keeper->is_review_posted)
        return;
    keeper->is_review_posted = true;
    ring_post(keeper->ring, &keeper->review);
}

static void tick(void *context)
{
    struct keeper *keeper = context;

    if (keeper->mirror)
        mirror_tick(keeper->mirror, loop_now());
    /* Not before it has learnt its tasks, or writes would be answered with too few copies. */
    if (keeper->min_copies > 0)
        review(keeper);
}

static void end_turn(void *context)
{
    struct keeper *keeper = context;

    advance_chores(keeper);
    if (keeper->mirror)
        mirror_end_turn(keeper->mirror);
    if (keeper->export)
        nbd_export_end_turn(keeper->export);
    lines_end_turn(keeper);
}

static void stopped(void *context)
{
    struct keeper *keeper = context;

    keeper->host.stopped(keeper->host.context, keeper);
}

static void make_export(void *context)
{
    struct keeper *keeper = context;
    const struct nbd_volume volume = {
        .name = keeper->name,
        .ring = keeper->ring,
        .pool = dataplane_send_pool(keeper->host.dataplane),
        .memory = keeper->host.memory / 2,
        .submit = copy_submit,
        .context = keeper,
    };

    keeper->export = nbd_export_new(keeper->host.nbd, &volume);
}

static void free_keeper(void *self)
{
    struct keeper *keeper = self;

    g_clear_pointer(&keeper->ring, ring_free);
    g_cond_clear(&keeper->settled);
    g_mutex_clear(&keeper->settling_lock);
    g_ptr_array_unref(keeper->targets);
    g_ptr_array_unref(keeper->unserved);
    store_entries.free(keeper->store);
    g_free(keeper->trouble);
    g_free(keeper->failure);
    g_free(keeper->stop_reason);
    g_free(keeper->name);
    g_free(keeper);
}

struct keeper *keeper_start(const struct keeper_host *host, const struct store_config *store,
                            GError **error)
{
    struct keeper *keeper = g_new0(struct keeper, 1);

    keeper->host = *host;
    keeper->name = g_strdup(store->name);
    keeper->store = entry_copy(&store_entries, store);
    keeper->unserved = g_ptr_array_new();
    keeper->targets = g_ptr_array_new_with_free_func(volume_target_free);
    keeper->review.run = run_review;
    g_mutex_init(&keeper->settling_lock);
    g_cond_init(&keeper->settled);
    keeper->ring =
        ring_start((struct ring_hooks){end_turn, tick, MIRROR_TICK_US, stopped, keeper}, error);
    if (!keeper->ring) {
        free_keeper(keeper);
        return NULL;
    }
    ring_call(keeper->ring, make_export, keeper);
    return keeper;
}

static void take_configuration(void *context)
{
    const struct call *call = context;
    struct keeper *keeper = call->keeper;

    store_entries.free(keeper->store);
    keeper->store = entry_copy(&store_entries, config_find_store(call->subject, call->number));
    lines_keep_only_accepted(keeper);
    volume_targets_configure(keeper, call->subject);
    review(keeper);
}

static void configure(void *self, const struct config *config, size_t share_memory)
{
    struct keeper *keeper = self;

    (void)share_memory;
    call(take_configuration, (struct call){keeper, .number = keeper->store->id, .subject = config});
}

static void settle(void *self, int64_t deadline)
{
    struct keeper *keeper = self;

    g_mutex_lock(&keeper->settling_lock);
    while (keeper->is_settling &&
           g_cond_wait_until(&keeper->settled, &keeper->settling_lock, deadline))
        continue;
    g_mutex_unlock(&keeper->settling_lock);
}

static void take_stream(void *context)
{
    const struct call *call = context;
    struct keeper *keeper = call->keeper;

    copy_try_now(keeper);
    if (keeper->phase == PHASE_OPEN)
        line_admit(keeper, call->stream, call->text);
    else
        exchange_turn_away(call->stream, keeper->failure);
}

static void admit(void *keeper, struct stream *stream, const char *sender,
                  const struct greeting *greeting)
{
    (void)greeting;
    call(take_stream, (struct call){keeper, sender, .stream = stream});
}

static void count_refusal(void *keeper)
{
    ((struct keeper *)keeper)->refused_senders++;
}

static void count_refused_sender(void *keeper)
{
    ring_call(((struct keeper *)keeper)->ring, count_refusal, keeper);
}

static void take_link(void *context)
{
    const struct call *call = context;

    volume_targets_link_up(call->keeper, call->text);
}

static void link_up(void *keeper, const char *peer)
{
    call(take_link, (struct call){keeper, .text = peer});
}

static void report_status(void *context)
{
    const struct call *call = context;

    volume_report_status(call->keeper, call->subject);
}

static void status(void *keeper, json_t *store, json_t *targets_by_task, GHashTable *link_reasons)
{
    call(report_status, (struct call){keeper, .subject = &(struct status_request){
                                                  store, targets_by_task, link_reasons}});
}

static void add_chore(struct keeper *keeper, struct chore *chore)
{
    copy_try_now(keeper);
    g_queue_push_tail(&keeper->chores, chore);
}

static void add_wait(void *context)
{
    const struct call *call = context;

    add_chore(call->keeper, volume_wait_new(call->keeper, call->number, call->text));
}

static void begin_wait(void *keeper, uint64_t wait, const char *task, bool cascade)
{
    (void)cascade;
    call(add_wait, (struct call){keeper, task, .number = wait});
}

static void add_verify(void *context)
{
    const struct call *call = context;

    add_chore(call->keeper, volume_verify_new(call->keeper, call->subject));
}

static void begin_verify(void *keeper, const struct verify_request *request)
{
    call(add_verify, (struct call){keeper, .subject = request});
}

static void add_role_step(void *context)
{
    const struct call *call = context;

    add_chore(call->keeper, volume_role_step_new(call->keeper, call->subject));
}

static void begin_role_step(void *keeper, const struct store_config *store,
                            const struct role_request *request)
{
    (void)store;
    call(add_role_step, (struct call){keeper, .subject = request});
}

static struct chore *find_chore(const struct call *call)
{
    for (const GList *link = call->keeper->chores.head; link; link = link->next) {
        struct chore *chore = link->data;

        if (chore->number == call->number)
            return chore;
    }
    return NULL;
}

static void resume_chore(void *call)
{
    struct chore *chore = find_chore(call);

    if (chore)
        chore->resume(chore);
}

static void resume_verify(void *keeper, uint64_t number)
{
    call(resume_chore, (struct call){keeper, .number = number});
}

static void cancel_chore(void *context)
{
    const struct call *call = context;
    struct chore *chore = find_chore(call);

    if (chore && g_queue_remove(&call->keeper->chores, chore))
        chore->free(chore);
}

static void cancel(void *keeper, uint64_t number)
{
    call(cancel_chore, (struct call){keeper, .number = number});
}

static void begin_stopping(void *context)
{
    const struct call *call = context;

    call->keeper->stop_reason = g_strdup(call->text);
    advance_chores(call->keeper);
    review(call->keeper);
}

static void stop(void *keeper, const char *reason)
{
    call(begin_stopping, (struct call){keeper, .text = reason});
}

const struct custodian_calls keeper_calls = {
    .configure = configure,
    .settle = settle,
    .admit = admit,
    .count_refused_sender = count_refused_sender,
    .link_up = link_up,
    .status = status,
    .begin_wait = begin_wait,
    .begin_verify = begin_verify,
    .resume_verify = resume_verify,
    .begin_role_step = begin_role_step,
    .cancel = cancel,
    .stop = stop,
    .free = free_keeper,
};
