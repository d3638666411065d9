/*
 * `wait` in a cluster. Whoever holds keys of a task's source that nobody has vouched for yet is
 * asked to wait for those. A member that dies, or gives keys up, leaves them to their next holder.
 */
#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/holders.h"
#include "controlplane/api/site/site.h"
#include "controlplane/cluster/calls/key_sets.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/store/key_sets.h"

enum {
    FAILURES_NAMED = 4
};

struct site_wait {
    const struct api *api;
    struct rpc_call *call;
    bool cascade;
    GPtrArray *tasks; /* struct task_wait: those that have not ended */
    GPtrArray *failures;
};

struct task_wait {
    struct site_wait *wait;
    char *task;
    struct holders *holders;
    GArray *uncovered;
    GPtrArray *parts;
};

/* One member's wait for some keys. */
struct part {
    struct task_wait *task;
    uint64_t member;
    GArray *keys; /* those that it can still vouch for */
    struct member_call *call;
};

static void free_part(void *data)
{
    struct part *part = data;

    if (part->call)
        call_cancel(part->call);
    g_array_unref(part->keys);
    g_free(part);
}

static void free_task(void *data)
{
    struct task_wait *task = data;

    holders_free(task->holders);
    g_ptr_array_unref(task->parts);
    g_array_unref(task->uncovered);
    g_free(task->task);
    g_free(task);
}

static void free_wait(void *context)
{
    struct site_wait *wait = context;

    g_ptr_array_unref(wait->tasks);
    g_ptr_array_unref(wait->failures);
    g_free(wait);
}

static void answer_if_over(struct site_wait *wait)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (wait->tasks->len > 0)
        return;
    for (guint i = 0; i < MIN(wait->failures->len, FAILURES_NAMED); i++)
        g_string_append_printf(text, "%s%s", i ? "; " : "", (char *)wait->failures->pdata[i]);
    if (wait->failures->len > FAILURES_NAMED)
        g_string_append(text, "; and more, see `spate status`");
    if (text->len > 0)
        rpc_fail(wait->call, CONTROL_REFUSED, "%s", text->str);
    else
        rpc_reply(wait->call, json_pack("{sb}", "done", true));
    free_wait(wait);
}

static void end_task(struct task_wait *task)
{
    struct site_wait *wait = task->wait;

    g_ptr_array_remove_fast(wait->tasks, task);
    answer_if_over(wait);
}

static void note_failure(struct site_wait *wait, const char *failure)
{
    if (wait->failures->len <= FAILURES_NAMED &&
        !g_ptr_array_find_with_equal_func(wait->failures, failure, g_str_equal, NULL))
        g_ptr_array_add(wait->failures, g_strdup(failure));
}

/* A failure settles its keys too. The others are still waited for, as by a single daemon. */
static void on_part_done(void *context, const struct call_outcome *outcome)
{
    struct part *part = context;
    struct task_wait *task = part->task;
    g_autoptr(GArray) covered = key_ranges_from_json(outcome->result);

    key_sets_subtract(task->uncovered, covered);
    if (outcome->failure && !outcome->is_unanswered) {
        note_failure(task->wait, outcome->failure);
        key_sets_subtract(task->uncovered, part->keys);
    }
    part->call = NULL;
    g_ptr_array_remove_fast(task->parts, part);
    if (task->uncovered->len == 0)
        end_task(task);
}

static void begin_part(struct task_wait *task, uint64_t member, GArray *keys)
{
    const struct site_wait *wait = task->wait;
    json_auto_t *parameters = json_pack("{ss sb so}", "task", task->task, "cascade", wait->cascade,
                                        "keys", key_ranges_to_json(keys));
    struct part *part = g_new(struct part, 1);

    *part = (struct part){task, member, .keys = g_array_ref(keys)};
    part->call = call_member(wait->api->cluster->calls,
                             &(struct call_request){member, "wait", parameters, WORK_PATIENCE_MS,
                                                    NULL, on_part_done, part});
    g_ptr_array_add(task->parts, part);
}

static void on_holds(void *context, const struct member *member, const GArray *held)
{
    struct task_wait *task = context;
    g_autoptr(GArray) unasked = key_ranges_common(held, task->uncovered);

    for (guint i = task->parts->len; i-- > 0;) {
        struct part *part = task->parts->pdata[i];

        if (part->member != member->id)
            continue;

        g_autoptr(GArray) before = part->keys;
        part->keys = key_ranges_common(before, unasked);
        key_sets_subtract(unasked, part->keys);
        if (part->keys->len == 0)
            g_ptr_array_remove_index_fast(task->parts, i);
    }
    if (unasked->len > 0)
        begin_part(task, member->id, unasked);
}

static void on_tick(void *context, const char *failure)
{
    struct task_wait *task = context;

    if (!failure)
        return;
    note_failure(task->wait, failure);
    end_task(task);
}

static void begin_task(struct site_wait *wait, const struct request *request,
                       const struct task_config *config)
{
    static const struct holders_handlers handlers = {on_holds, on_tick};
    struct task_wait *task = g_new(struct task_wait, 1);

    *task = (struct task_wait){
        .wait = wait,
        .task = g_strdup(config->name),
        .holders = holders_watch(request, config, &handlers, task),
        .uncovered = key_ranges_all(),
        .parts = g_ptr_array_new_with_free_func(free_part),
    };
    g_ptr_array_add(wait->tasks, task);
}

void site_wait(const struct request *request, const char *task, bool cascade)
{
    struct site_wait *wait = g_new(struct site_wait, 1);

    *wait = (struct site_wait){request->api, request->call, cascade,
                               g_ptr_array_new_with_free_func(free_task),
                               g_ptr_array_new_with_free_func(g_free)};
    rpc_on_cancel(request->call, free_wait, wait);
    for (guint i = 0; i < request->config->tasks->len; i++) {
        const struct task_config *config = request->config->tasks->pdata[i];

        if (!task || strcmp(task, config->name) == 0)
            begin_task(wait, request, config);
    }
    answer_if_over(wait);
}

/* This member's wait, for the one that asked. */
struct served_wait {
    struct rpc_call *call;
    const struct lease_term *term;
    struct engine_wait *wait;
};

/* What failed because the term had ended is no failure: the keys' next holder will send them. */
static void on_waited(void *context, const char *failure, const GArray *covered)
{
    g_autofree struct served_wait *served = context;

    if (!failure)
        rpc_reply(served->call, key_ranges_to_json(covered));
    else if (lease_term_runs(served->term))
        rpc_fail(served->call, CONTROL_REFUSED, "%s", failure);
    else
        rpc_reply(served->call, json_array());
}

static void cancel_wait(void *context)
{
    g_autofree struct served_wait *served = context;

    engine_cancel_wait(served->wait);
}

void handle_wait_within(const struct request *request)
{
    const char *task;
    int cascade;
    json_t *ranges;

    if (!request_decode(request, "{ss sb so!}", "task", &task, "cascade", &cascade, "keys",
                        &ranges) ||
        !request_require(request, &task_entries, task))
        return;

    g_autoptr(GArray) keys = key_ranges_from_json(ranges);
    struct served_wait *served = g_new(struct served_wait, 1);

    *served = (struct served_wait){request->call, .term = &request->api->cluster->term};
    served->wait = engine_wait_within(request->api->engine, task, cascade, keys, on_waited, served);
    rpc_on_cancel(request->call, cancel_wait, served);
}
