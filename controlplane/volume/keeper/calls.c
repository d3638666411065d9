/*
 * The control thread's calls. A hung disk can stall the keeper's thread, and that must hold up no
 * other store. So each call is posted with copies of its arguments, and none waits for long.
 */
#include "controlplane/config/entry.h"
#include "controlplane/steward/exchange.h"
#include "controlplane/steward/fields.h"
#include "controlplane/volume/keeper/chores.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/line.h"
#include "controlplane/volume/keeper/status.h"
#include "controlplane/volume/keeper/targets.h"

#define STATUS_PATIENCE SECONDS(2)

struct call {
    struct errand errand;
    struct keeper *keeper;
    void (*function)(struct keeper *keeper, struct call *call);
    char *text;
    uint64_t number;
    size_t memory;
    union {
        struct config *config; /* the store and its tasks */
        struct stream *stream;
        struct verify_request verify;
        struct role_request step;
        struct status_request status;
    };
};

static void run_call(struct errand *errand)
{
    struct call *call = CONTAINER_OF(errand, struct call, errand);

    call->function(call->keeper, call);
    g_free(call->text);
    g_free(call);
}

static void post(struct keeper *keeper, struct call arguments)
{
    struct call *call = g_memdup2(&arguments, sizeof(arguments));

    call->errand.run = run_call;
    call->keeper = keeper;
    ring_post(keeper->ring, &call->errand);
}

static void take_configuration(struct keeper *keeper, struct call *call)
{
    g_autoptr(owned_config) config = call->config;

    store_entries.free(keeper->store);
    keeper->store = entry_copy(&store_entries, config->stores->pdata[0]);
    keeper->configuration = call->number;
    keeper_set_memory(keeper, call->memory);
    lines_keep_only_accepted(keeper);
    volume_targets_configure(keeper, config);
    keeper_review(keeper);
}

static void configure(void *self, const struct config *config, size_t share_memory)
{
    struct keeper *keeper = self;
    struct config *own = config_new(config->site);

    g_ptr_array_add(own->stores,
                    entry_copy(&store_entries, config_find(config->stores, keeper->name)));
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (strcmp(task->source, keeper->name) == 0)
            g_ptr_array_add(own->tasks, entry_copy(&task_entries, task));
    }
    post(keeper, (struct call){.function = take_configuration,
                               .number = ++keeper->control.configurations,
                               .memory = share_memory,
                               .config = own});
}

static void settle(void *self, int64_t deadline)
{
    struct keeper *keeper = self;
    struct keeper_answers *answers = &keeper->answers;

    g_mutex_lock(&answers->lock);
    while (answers->settled_configuration != keeper->control.configurations &&
           g_cond_wait_until(&answers->changed, &answers->lock, deadline))
        continue;
    g_mutex_unlock(&answers->lock);
}

static void take_stream(struct keeper *keeper, struct call *call)
{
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
    post(keeper,
         (struct call){.function = take_stream, .text = g_strdup(sender), .stream = stream});
}

static void count_refused_sender(void *keeper)
{
    ((struct keeper *)keeper)->control.refused_senders++;
}

static void take_link(struct keeper *keeper, struct call *call)
{
    volume_targets_link_up(keeper, call->text);
}

static void link_up(void *keeper, const char *peer)
{
    post(keeper, (struct call){.function = take_link, .text = g_strdup(peer)});
}

static void report_status(struct keeper *keeper, struct call *call)
{
    struct keeper_answers *answers = &keeper->answers;

    volume_report_status(keeper, &call->status);
    g_hash_table_unref(call->status.link_reasons);
    g_mutex_lock(&answers->lock);
    json_decref(answers->store);
    json_decref(answers->targets_by_task);
    answers->store = call->status.store;
    answers->targets_by_task = call->status.targets_by_task;
    answers->is_status_due = false;
    g_cond_signal(&answers->changed);
    g_mutex_unlock(&answers->lock);
}

static void copy_reason(void *peer, void *reason, void *copy)
{
    g_hash_table_insert(copy, g_strdup(peer), g_strdup(reason));
}

static void post_status_call(struct keeper *keeper, const struct status_request *request)
{
    struct status_request copy = {json_deep_copy(request->store), json_object(),
                                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};

    g_hash_table_foreach(request->link_reasons, copy_reason, copy.link_reasons);
    keeper->answers.is_status_due = true;
    keeper->control.status_asked_at = loop_now();
    post(keeper, (struct call){.function = report_status, .status = copy});
}

static void ask_status(void *self, struct status_request *request)
{
    struct keeper *keeper = self;

    g_mutex_lock(&keeper->answers.lock);
    if (!keeper->answers.is_status_due)
        post_status_call(keeper, request);
    g_mutex_unlock(&keeper->answers.lock);
}

/* A thread that does not answer is shown as it was last seen. */
static void take_status(void *self, struct status_request *request)
{
    struct keeper *keeper = self;
    struct keeper_answers *answers = &keeper->answers;
    json_t *store = request->store;

    g_mutex_lock(&answers->lock);
    while (answers->is_status_due &&
           g_cond_wait_until(&answers->changed, &answers->lock,
                             keeper->control.status_asked_at + STATUS_PATIENCE))
        continue;
    if (answers->store) {
        json_object_update_new(store, json_deep_copy(answers->store));
        json_object_update_new(request->targets_by_task, json_deep_copy(answers->targets_by_task));
    }
    if (answers->is_status_due)
        status_set_state(store, "blocked", "its disk does not answer; these figures are old");
    g_mutex_unlock(&answers->lock);
    field_number(json_object_get(store, "refused"), "sender", keeper->control.refused_senders);
}

static void add_chore(struct keeper *keeper, struct chore *chore)
{
    copy_try_now(keeper);
    g_queue_push_tail(&keeper->chores, chore);
}

static void add_wait(struct keeper *keeper, struct call *call)
{
    add_chore(keeper, volume_wait_new(keeper, call->number, call->text));
}

static void begin_wait(void *keeper, uint64_t wait, const char *task, bool cascade)
{
    (void)cascade;
    post(keeper, (struct call){.function = add_wait, .text = g_strdup(task), .number = wait});
}

static void add_verify(struct keeper *keeper, struct call *call)
{
    call->verify.task = call->text;
    add_chore(keeper, volume_verify_new(keeper, &call->verify));
}

static void begin_verify(void *keeper, const struct verify_request *request)
{
    post(keeper, (struct call){
                     .function = add_verify, .text = g_strdup(request->task), .verify = *request});
}

static void add_role_step(struct keeper *keeper, struct call *call)
{
    add_chore(keeper, volume_role_step_new(keeper, &call->step));
}

static void begin_role_step(void *keeper, const struct store_config *store,
                            const struct role_request *request)
{
    (void)store;
    post(keeper, (struct call){.function = add_role_step, .step = *request});
}

static struct chore *find_chore(const struct keeper *keeper, uint64_t number)
{
    for (const GList *link = keeper->chores.head; link; link = link->next) {
        struct chore *chore = link->data;

        if (chore->number == number)
            return chore;
    }
    return NULL;
}

static void resume_chore(struct keeper *keeper, struct call *call)
{
    struct chore *chore = find_chore(keeper, call->number);

    if (chore)
        chore->resume(chore);
}

static void resume_verify(void *keeper, uint64_t number)
{
    post(keeper, (struct call){.function = resume_chore, .number = number});
}

static void cancel_chore(struct keeper *keeper, struct call *call)
{
    struct chore *chore = find_chore(keeper, call->number);

    if (chore && g_queue_remove(&keeper->chores, chore))
        chore->free(chore);
}

static void cancel(void *keeper, uint64_t number)
{
    post(keeper, (struct call){.function = cancel_chore, .number = number});
}

static void begin_stopping(struct keeper *keeper, struct call *call)
{
    keeper->stop_reason = g_steal_pointer(&call->text);
    keeper_advance_chores(keeper);
    keeper_review(keeper);
}

static void stop(void *keeper, const char *reason)
{
    post(keeper, (struct call){.function = begin_stopping, .text = g_strdup(reason)});
}

const struct custodian_calls keeper_calls = {
    .configure = configure,
    .settle = settle,
    .admit = admit,
    .count_refused_sender = count_refused_sender,
    .link_up = link_up,
    .ask_status = ask_status,
    .take_status = take_status,
    .begin_wait = begin_wait,
    .begin_verify = begin_verify,
    .resume_verify = resume_verify,
    .begin_role_step = begin_role_step,
    .cancel = cancel,
    .stop = stop,
    .free = keeper_free,
};
