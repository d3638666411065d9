/* The short commands in a cluster: `stat`, `store rescan` and `task resume --confirm-deletes`. */
#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/site.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/engine_ranges.h"
#include "controlplane/steward/fields.h"

static bool holds(const struct request *request, const struct store_config *source, const char *key)
{
    g_autoptr(GArray) held = engine_held_keys(request->api->engine, source->id);

    return key_ranges_have(held, key);
}

bool member_holds_key(const struct request *request, const struct store_config *store,
                      const char *key)
{
    const struct config *config = request->config;
    bool is_filled = false;

    if (!store->accept[0])
        return holds(request, store, key);
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (!g_strv_contains((const char *const *)task->targets, store->name))
            continue;
        is_filled = true;
        if (holds(request, config_find(config->stores, task->source), key))
            return true;
    }
    /* Of a replica that no task fills any more, any member may know the key. */
    return !is_filled;
}

/* A member that does not hold the key answers with null. */
static void on_stats(const struct answers *answers)
{
    struct rpc_call *call = answers->request.call;
    const char *refusal = NULL;

    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = &answers->each[i];

        if (json_is_object(answer->result)) {
            field_text(answer->result, "member", answer->name);
            rpc_reply(call, json_incref(answer->result));
            return;
        }
        if (!answer->result && !answer->is_unanswered)
            refusal = answer->failure;
    }

    g_autofree char *silence = answers_failure(answers);
    if (refusal)
        rpc_fail(call, CONTROL_REFUSED, "%s", refusal);
    else
        rpc_fail(call, CONTROL_REFUSED, "no member that answered holds that key; %s",
                 silence ? silence : "try again, or see `spate status`");
}

void site_stat(const struct request *request)
{
    gather(request,
           &(struct question){"stat", .patience_ms = QUESTION_PATIENCE_MS, .answered = on_stats});
}

static void on_rescans(const struct answers *answers)
{
    g_autofree char *failure = answers_failure(answers);

    if (failure)
        rpc_fail(answers->request.call, CONTROL_REFUSED,
                 "not all of the store is being rescanned, so run this again: %s", failure);
    else
        rpc_reply(answers->request.call, json_incref(answers->own->result));
}

void site_rescan(const struct request *request)
{
    gather(request, &(struct question){"store.rescan", .patience_ms = WORK_PATIENCE_MS,
                                       .answered = on_rescans});
}

static void on_confirmations(const struct answers *answers)
{
    g_autofree char *failure = answers_failure(answers);

    if (failure)
        rpc_fail(answers->request.call, CONTROL_REFUSED,
                 "task %s is resumed, but not all deletes were confirmed, so run this again: %s",
                 json_text(answers->request.parameters, "name"), failure);
    else
        rpc_reply(answers->request.call, json_incref(answers->own->result));
}

void site_confirm_deletes(const struct request *request)
{
    gather(request, &(struct question){"task.confirm_deletes", only_the_name, WORK_PATIENCE_MS,
                                       on_confirmations});
}

void handle_confirm_deletes(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    const struct task_config *task = request_decode(request, "{ss!}", "name", &name)
                                         ? request_require(request, &task_entries, name)
                                         : NULL;

    if (task)
        request_reply_with_entry(
            request, engine_confirm_deletes(request->api->engine, name, &error) ? task : NULL,
            error);
}
