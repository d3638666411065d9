#include "controlplane/api/dry_runs.h"

#include "controlplane/api/methods.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/volumes.h"
#include "controlplane/engine.h"
#include "controlplane/task/preview.h"

struct dry_runs {
    struct event_base *base;
    GPtrArray *running;
};

/* A thread takes one step. The next begins when the client has been sent what that one found. */
struct dry_run {
    struct dry_runs *runs;
    struct rpc_call *call; /* NULL once cancelled */
    json_t *result;
    GThread *thread; /* NULL between steps */
    struct event *step_ended;

    /* The thread's, until it is joined. */
    struct preview *preview;
    char *notification;
    GError *error;
};

struct dry_runs *dry_runs_new(struct event_base *base)
{
    struct dry_runs *runs = g_new(struct dry_runs, 1);

    *runs = (struct dry_runs){base, g_ptr_array_new()};
    return runs;
}

/* Takes `result`. */
static void reply(struct rpc_call *call, json_t *result, struct preview_totals totals)
{
    json_object_update_new(result, json_pack("{sI sI sI sI}", "keys", (json_int_t)totals.keys,
                                             "bytes", (json_int_t)totals.bytes, "skipped",
                                             (json_int_t)totals.skipped, "unreadable",
                                             (json_int_t)totals.unreadable));
    rpc_reply(call, result);
}

static void finish(struct dry_run *run)
{
    if (run->thread)
        g_thread_join(run->thread);
    if (run->call && run->error)
        rpc_fail(run->call, CONTROL_REFUSED, "%s", run->error->message);
    else if (run->call)
        reply(run->call, json_incref(run->result), preview_totals(run->preview));
    g_ptr_array_remove_fast(run->runs->running, run);
    event_free(run->step_ended);
    preview_free(run->preview);
    json_decref(run->result);
    g_free(run->notification);
    g_clear_error(&run->error);
    g_free(run);
}

static void *take_step(void *context)
{
    struct dry_run *run = context;
    json_t *found = preview_step(run->preview, &run->error);

    if (found) {
        json_auto_t *batch = json_pack("{so}", "found", found);

        run->notification = rpc_notification("previewing", batch);
    }
    event_active(run->step_ended, 0, 0);
    return NULL;
}

static void start_step(void *context)
{
    struct dry_run *run = context;
    GError *error = NULL;

    if (run->thread)
        return;
    run->thread = g_thread_try_new("dry-run", take_step, run, &error);
    if (!run->thread) {
        run->error = error;
        finish(run);
    }
}

static void on_step_ended(evutil_socket_t unused, short events, void *context)
{
    struct dry_run *run = context;

    (void)unused, (void)events;
    g_thread_join(g_steal_pointer(&run->thread));
    if (run->call && run->notification)
        rpc_notify(run->call, run->notification);
    g_clear_pointer(&run->notification, g_free);
    if (!run->call || run->error || preview_is_over(run->preview))
        finish(run);
}

static void cancel(void *context)
{
    struct dry_run *run = context;

    run->call = NULL;
    if (run->thread)
        preview_interrupt(run->preview);
    else
        finish(run);
}

/* Takes `preview` and `result`. */
static void start(struct dry_runs *runs, struct rpc_call *call, struct preview *preview,
                  json_t *result)
{
    struct dry_run *run = g_new(struct dry_run, 1);

    *run = (struct dry_run){
        .runs = runs,
        .call = call,
        .result = result,
        .step_ended = event_new(runs->base, -1, 0, on_step_ended, run),
        .preview = preview,
    };
    g_ptr_array_add(runs->running, run);
    rpc_on_cancel(call, cancel, run);
    rpc_on_drained(call, start_step);
    start_step(run);
}

/* Takes `notice`, which may be NULL. */
static json_t *begin_result(const struct task_config *task, char *notice)
{
    json_t *result = json_pack("{sb so ss?}", "dry_run", true, "task",
                               entry_to_json(&task_entries, task, ENTRY_SHOWN), "notice", notice);

    g_free(notice);
    return result;
}

/* Only its keeper knows that of an image which was there before. 0 while it is not open. */
static uint64_t size_of_volume(const struct request *request, const struct store_config *volume)
{
    json_auto_t *status = engine_store_status(request->api->engine, volume);

    return (uint64_t)json_integer_value(json_object_get(status, "bytes"));
}

static void reply_for_volume(const struct request *request, const struct task_config *task,
                             const struct store_config *volume)
{
    uint64_t size = size_of_volume(request, volume);

    if (size > 0)
        reply(request->call, begin_result(task, config_task_notice(task, request->config)),
              (struct preview_totals){.bytes = size});
    else
        rpc_fail(request->call, CONTROL_REFUSED,
                 "volume %s is not open, so its size is not known; see `spate status`",
                 volume->name);
}

void dry_run_task(const struct request *request, struct task_config *task)
{
    g_autoptr(GError) error = NULL;
    struct dry_runs *runs = request->api->dry_runs;

    if (!settings_check_addition(request->api->settings, &task_entries, task, &error)) {
        request_refuse(request, error);
        return;
    }

    const struct store_config *source = config_find(request->config->stores, task->source);
    if (store_is_volume(source->location))
        reply_for_volume(request, task, source);
    else if (task->only == SCOPE_LIVE)
        reply(request->call,
              begin_result(task, g_strdup("Only later changes are sent, because of --only live.")),
              (struct preview_totals){0});
    else if (runs->running->len == DRY_RUNS_MAX)
        rpc_fail(request->call, CONTROL_REFUSED,
                 "%d dry runs are under way already; try again later", DRY_RUNS_MAX);
    else
        start(runs, request->call, preview_new(task, source), begin_result(task, NULL));
}

void dry_runs_free(struct dry_runs *runs)
{
    if (!runs)
        return;
    for (guint left = runs->running->len; left > 0; left--)
        finish(runs->running->pdata[left - 1]);
    g_ptr_array_unref(runs->running);
    g_free(runs);
}
