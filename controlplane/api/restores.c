#include "controlplane/api/restores.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/config/entry.h"
#include "controlplane/config/paths.h"
#include "controlplane/store/store.h"

struct restores {
    struct event_base *base;
    const char *home;
    GPtrArray *running;
};

struct restore {
    struct restores *restores;
    struct rpc_call *call; /* NULL once cancelled */
    GThread *thread;
    struct event *ended;
    atomic_bool cancelled;

    /* The thread's, until it is joined. */
    GPtrArray *stores;
    const struct store_config *store; /* one of them */
    char *prefix;
    int64_t at;
    char *to;
    struct store_restored restored;
    GError *error;
};

struct restores *restores_new(struct event_base *base, const char *home)
{
    struct restores *restores = g_new(struct restores, 1);

    *restores = (struct restores){base, home, g_ptr_array_new()};
    return restores;
}

static void rebuild(struct restore *restore)
{
    struct store_options options = config_store_options(restore->store);
    struct store *store = store_open(&options);

    store->calls->restore(store, restore->prefix, restore->at, restore->to, &restore->cancelled,
                          &restore->restored, &restore->error);
    store->calls->close(store);
}

static void *run(void *context)
{
    struct restore *restore = context;
    char *resolved =
        config_place_apart(restore->to, restore->restores->home, restore->stores, &restore->error);

    if (resolved) {
        g_free(restore->to);
        restore->to = resolved;
        rebuild(restore);
    }
    event_active(restore->ended, 0, 0);
    return NULL;
}

static json_t *result_of(const struct restore *restore)
{
    const struct store_restored *restored = &restore->restored;
    g_autoptr(GDateTime) moment = g_date_time_new_from_unix_utc(restored->at);
    g_autofree char *at = moment ? g_date_time_format_iso8601(moment) : NULL;
    g_autofree char *prefix = text_escape(restore->prefix);
    g_autofree char *to = text_escape(restore->to);

    return json_pack("{ss ss ss ss? sI sI}", "store", restore->store->name, "prefix", prefix, "to",
                     to, "at", at, "keys", (json_int_t)restored->keys, "bytes",
                     (json_int_t)restored->bytes);
}

static void report(const struct restore *restore)
{
    if (restore->error)
        log_info("did not restore store %s: %s", restore->store->name, restore->error->message);
    else
        log_info("restored store %s to %s", restore->store->name, restore->to);
    if (!restore->call)
        return;
    if (restore->error)
        rpc_fail(restore->call, CONTROL_REFUSED, "%s", restore->error->message);
    else
        rpc_reply(restore->call, result_of(restore));
}

static void finish(struct restore *restore)
{
    if (restore->thread)
        g_thread_join(restore->thread);
    report(restore);
    g_ptr_array_remove_fast(restore->restores->running, restore);
    event_free(restore->ended);
    g_ptr_array_unref(restore->stores);
    g_free(restore->prefix);
    g_free(restore->to);
    g_clear_error(&restore->error);
    g_free(restore);
}

static void on_ended(evutil_socket_t unused, short events, void *restore)
{
    (void)unused;
    (void)events;
    finish(restore);
}

static void cancel(void *context)
{
    struct restore *restore = context;

    restore->call = NULL;
    restore->cancelled = true;
}

void restores_start(struct restores *restores, const struct config *config,
                    const struct restore_order *order, struct rpc_call *call)
{
    struct restore *restore = g_new(struct restore, 1);

    *restore = (struct restore){
        .restores = restores,
        .call = call,
        .ended = event_new(restores->base, -1, 0, on_ended, restore),
        .stores = g_ptr_array_new_with_free_func(store_entries.free),
        .prefix = g_strdup(order->prefix),
        .at = order->at,
        .to = g_strdup(order->to),
    };
    for (guint i = 0; i < config->stores->len; i++)
        g_ptr_array_add(restore->stores, entry_copy(&store_entries, config->stores->pdata[i]));
    restore->store = config_find(restore->stores, order->store);
    g_ptr_array_add(restores->running, restore);
    rpc_on_cancel(call, cancel, restore);

    if (restores->running->len > RESTORES_MAX)
        error_set(&restore->error, "%d restores are running already; try again later",
                  RESTORES_MAX);
    else
        restore->thread = g_thread_try_new("restore", run, restore, &restore->error);
    if (!restore->thread)
        finish(restore);
}

void restores_free(struct restores *restores)
{
    if (!restores)
        return;
    for (guint left = restores->running->len; left > 0; left--)
        finish(restores->running->pdata[left - 1]);
    g_ptr_array_unref(restores->running);
    g_free(restores);
}
