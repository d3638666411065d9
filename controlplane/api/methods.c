#include "controlplane/api/methods.h"

#include "controlplane/api/checks.h"
#include "controlplane/api/configuration.h"
#include "controlplane/api/conflicts.h"
#include "controlplane/api/dry_runs.h"
#include "controlplane/api/events.h"
#include "controlplane/api/identity.h"
#include "controlplane/api/restores.h"
#include "controlplane/api/roles.h"
#include "controlplane/api/site/site.h"
#include "controlplane/api/verifies.h"
#include "controlplane/api/volumes.h"
#include "controlplane/api/web.h"
#include "controlplane/base/text.h"
#include "controlplane/base/version.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/paths.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/validate.h"
#include "controlplane/config/volumes.h"
#include "controlplane/engine.h"
#include "controlplane/peer/peers.h"

#include <string.h>

/* Reads the parameters into `entry`. False frees it, and ends the call. */
static bool decode_entry(const struct request *request, void *entry, enum entry_form form)
{
    g_autoptr(GError) error = NULL;

    if (entry_read(request->kind, entry, request->parameters, form, &error))
        return true;
    rpc_fail(request->call, CONTROL_BAD_PARAMETERS, "%s", error->message);
    request->kind->free(entry);
    return false;
}

/* The entry that a method with no other parameter names. NULL ends the call. */
static const void *decode_name(const struct request *request)
{
    const char *name;

    return request_decode(request, "{ss!}", "name", &name)
               ? request_require(request, request->kind, name)
               : NULL;
}

/* The bytes that `text` stands for, to be g_free()d. NULL ends the call. */
static char *decode_bytes(const struct request *request, const char *name, const char *text)
{
    char *bytes = text_unescape(text);

    if (!bytes)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS,
                 "\"%s\" must have each backslash doubled, and no NUL", name);
    return bytes;
}

/* The same, as a key of `store`. */
static char *decode_key(const struct request *request, const struct store_config *store,
                        const char *name, const char *text)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = decode_bytes(request, name, text);
    char *key = path ? config_key_of(store, path, &error) : NULL;

    if (error)
        request_refuse(request, error);
    return key;
}

/* A call that adds or changes an entry. */
struct change {
    struct request request;
    char *notice; /* for the operator, if it succeeds; or NULL */
};

static void on_added(void *context, const void *entry, const GError *error)
{
    struct change *change = context;

    if (entry && change->notice) {
        json_t *shown = entry_to_json(change->request.kind, entry, ENTRY_SHOWN);

        json_object_set_new(shown, "notice", json_string(change->notice));
        rpc_reply(change->request.call, shown);
    } else {
        request_reply_with_entry(&change->request, entry, error);
    }
    g_free(change->notice);
    g_free(change);
}

/* The context for on_added(). `entry` is yet to enter the configuration. */
static struct change *keep(const struct request *request, const void *entry)
{
    struct change *change = g_new0(struct change, 1);

    change->request = (struct request){.kind = request->kind, .call = request->call};
    if (request->kind == &task_entries)
        change->notice = config_task_notice(entry, request->config);
    return change;
}

static void handle_add(const struct request *request)
{
    void *entry = entry_new(request->kind);

    if (decode_entry(request, entry, ENTRY_ADDED))
        settings_add(request->api->settings, request->kind, entry, on_added, keep(request, entry));
}

static void handle_task_add(const struct request *request)
{
    json_auto_t *settings = json_copy(request->parameters);
    struct request addition = *request;
    int is_dry_run = false;

    if (!request_decode(request, "{s?b}", "dry_run", &is_dry_run))
        return;
    json_object_del(settings, "dry_run");
    addition.parameters = settings;
    if (!is_dry_run) {
        handle_add(&addition);
        return;
    }

    struct task_config *task = entry_new(&task_entries);
    if (decode_entry(&addition, task, ENTRY_ADDED)) {
        dry_run_task(request, task);
        task_entries.free(task);
    }
}

static void handle_list(const struct request *request)
{
    if (request_decode(request, "{!}"))
        rpc_reply(request->call, entry_list_to_json(request->kind, request->config, ENTRY_SHOWN));
}

/* What a task asked for while it was sync must not stand in the way of --async. */
static void drop_needless_min_copies(const struct request *request, struct task_config *task)
{
    if (task->async && !json_object_get(request->parameters, "min_copies"))
        task->min_copies = 0;
}

static bool asks_for_growth(const struct request *request, const struct store_config *store)
{
    return store_is_volume(store->location) && json_object_get(request->parameters, "size");
}

static bool needs_members_sample(const struct request *request, const struct store_config *before,
                                 const struct store_config *changed)
{
    return request_is_for_site(request) && !request->sample && !before->accept[0] &&
           !config_same_access(before, changed);
}

void handle_set(const struct request *request)
{
    const char *name;
    const void *before = request_decode(request, "{ss}", "name", &name)
                             ? request_require(request, request->kind, name)
                             : NULL;

    if (!before)
        return;

    void *changed = entry_copy(request->kind, before);
    if (!decode_entry(request, changed, ENTRY_SET))
        return;
    if (request->kind == &task_entries)
        drop_needless_min_copies(request, changed);
    if (request->kind == &store_entries && asks_for_growth(request, changed)) {
        handle_growth(request, changed);
    } else if (request->kind == &store_entries && needs_members_sample(request, before, changed)) {
        store_entries.free(changed);
        site_set_with_sample(request);
    } else {
        settings_set(request->api->settings, request->kind, changed, request->sample, on_added,
                     keep(request, changed));
    }
}

static void handle_remove(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;

    if (!request_decode(request, "{ss!}", "name", &name))
        return;
    if (settings_remove(request->api->settings, request->kind, name, &error))
        rpc_reply(request->call, json_pack("{ss}", "removed", name));
    else
        request_refuse(request, error);
}

static void handle_reset(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    json_int_t size = 0;
    int overwrite = false;

    if (!request_decode(request, "{ss s?I s?b!}", "name", &name, "size", &size, "overwrite",
                        &overwrite))
        return;

    const struct store_config *store = request_require(request, &store_entries, name);
    if (!store)
        return;

    struct store_config wanted = *store;
    wanted.size = (uint64_t)size;
    wanted.overwrite = overwrite;
    if (store_is_volume(store->location))
        handle_volume_reset(request, &wanted);
    else if (config_check_no_volume_option(&wanted, &error))
        settings_reset_store(request->api->settings, store, on_added, keep(request, store));
    else
        request_refuse(request, error);
}

static void handle_rescan(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const struct store_config *store = decode_name(request);

    if (!store || !request_require_keys(request, store->name))
        return;
    if (request_is_for_site(request))
        site_rescan(request);
    else if (engine_rescan(request->api->engine, store->name, &error))
        rpc_reply(request->call, json_pack("{ss}", "rescanning", store->name));
    else
        request_refuse(request, error);
}

/* Returns the task as stored, or NULL. */
static const struct task_config *set_paused(const struct request *request,
                                            const struct task_config *task, bool paused,
                                            GError **error)
{
    if (task->paused == paused)
        return task;

    struct task_config *changed = entry_copy(&task_entries, task);
    changed->paused = paused;
    return settings_replace(request->api->settings, &task_entries, changed, error);
}

static void handle_pause(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const struct task_config *task = decode_name(request);

    if (!task)
        return;

    struct task_config paused = *task;
    paused.paused = true;
    struct change *change = keep(request, &paused);
    task = set_paused(request, task, true, &error);
    on_added(change, task, error);
}

static void handle_resume(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    int confirming = false;

    if (!request_decode(request, "{ss s?b!}", "name", &name, "confirm_deletes", &confirming))
        return;

    const struct task_config *task = config_require(&task_entries, request->config, name, &error);
    if (task && confirming && !request_require_keys(request, task->source))
        return;
    if (task)
        task = set_paused(request, task, false, &error);
    if (task && confirming && request_is_for_site(request)) {
        site_confirm_deletes(request);
        return;
    }
    if (task && confirming && !engine_confirm_deletes(request->api->engine, name, &error)) {
        g_prefix_error(&error, "task %s is resumed, but no deletes were confirmed: ", name);
        task = NULL;
    }
    request_reply_with_entry(request, task, error);
}

static void handle_stat(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    const char *path;

    if (!request_decode(request, "{ss ss!}", "store", &name, "key", &path))
        return;

    const struct store_config *store = request_require_keys(request, name);
    g_autofree char *key = store ? decode_key(request, store, "key", path) : NULL;
    if (!key)
        return;
    if (request_is_for_site(request)) {
        site_stat(request);
        return;
    }

    json_t *facts = request->is_from_member && !member_holds_key(request, store, key)
                        ? json_null()
                        : engine_stat(request->api->engine, name, key, &error);
    if (facts)
        rpc_reply(request->call, facts);
    else
        request_refuse(request, error);
}

/* NULL ends the call. */
static const struct store_config *require_history(const struct request *request, const char *name)
{
    const struct store_config *store = request_require_keys(request, name);

    if (store && store_is_bucket(store->location)) {
        rpc_fail(request->call, CONTROL_REFUSED,
                 "store %s is a bucket, whose history is its own versioning; restore with the "
                 "server's tools",
                 name);
        return NULL;
    }
    if (!store || store->accept[0])
        return store;
    rpc_fail(request->call, CONTROL_REFUSED,
             "store %s is a source, which keeps no history; restore from its replica, at that site",
             name);
    return NULL;
}

static void handle_restore(const struct request *request)
{
    const char *name;
    const char *given_prefix = "";
    const char *given_to;
    json_int_t at;

    if (!request_decode(request, "{ss s?s sI ss!}", "store", &name, "prefix", &given_prefix, "at",
                        &at, "to", &given_to))
        return;

    const struct store_config *store = require_history(request, name);
    g_autofree char *prefix = store ? decode_key(request, store, "prefix", given_prefix) : NULL;
    g_autofree char *to = prefix ? decode_bytes(request, "to", given_to) : NULL;
    if (to && at < 0)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS,
                 "\"at\" must be seconds since 1970, 0 or more");
    else if (to)
        restores_start(request->api->restores, request->config,
                       &(struct restore_order){name, prefix, at, to}, request->call);
}

static void handle_events(const struct request *request)
{
    if (!request_decode(request, "{!}"))
        return;
    if (request_is_for_site(request))
        site_events(request);
    else
        events_subscribe(request->api->events, request->call);
}

static void keep_only_task(json_t *status, const char *name)
{
    json_t *tasks = json_object_get(status, "tasks");

    for (size_t i = json_array_size(tasks); i-- > 0;)
        if (g_strcmp0(json_string_value(json_object_get(json_array_get(tasks, i), "name")), name))
            json_array_remove(tasks, i);
}

/* This daemon's, whether or not it is a member of a cluster. */
static json_t *own_status(const struct request *request, const char *task)
{
    const struct api *api = request->api;
    g_autofree char *nic = text_escape(api->nic);
    json_t *status = json_pack("{ss ss ss}", "site", request->config->site, "version",
                               SPATE_VERSION, "nic", nic);

    peers_status(api->peers, status);
    engine_status(api->engine, status);
    /* In a cluster, webhooks may arrive at another member. */
    if (api->web || !api->cluster)
        web_status(api->web, status);
    if (task)
        keep_only_task(status, task);
    if (api->cluster)
        member_complete_status(request, status);
    return status;
}

static void handle_status(const struct request *request)
{
    const char *task = NULL;

    if (!request_decode(request, "{s?s!}", "task", &task) ||
        (task && !request_require(request, &task_entries, task)))
        return;
    if (!request_is_for_site(request))
        rpc_reply(request->call, own_status(request, task));
    else if (request->api->cluster->calls)
        site_status(request);
    else
        site_status_alone(request, own_status(request, task));
}

static void on_wait_done(void *call, const char *failure)
{
    if (failure)
        rpc_fail(call, CONTROL_REFUSED, "%s", failure);
    else
        rpc_reply(call, json_pack("{sb}", "done", true));
}

static void cancel_wait(void *wait)
{
    engine_cancel_wait(wait);
}

static void handle_wait(const struct request *request)
{
    const char *task = NULL;
    int cascade = false;

    if (!request_decode(request, "{s?s s?b!}", "task", &task, "cascade", &cascade) ||
        (task && !request_require(request, &task_entries, task)))
        return;
    if (request_is_for_site(request))
        site_wait(request, task, cascade);
    else
        rpc_on_cancel(
            request->call, cancel_wait,
            engine_wait(request->api->engine, task, cascade, on_wait_done, request->call));
}

static const struct method {
    const char *name;
    void (*handle)(const struct request *request);
    const struct entry_kind *kind;
    /* It tells no secret, changes nothing, and starts no work that outlasts its answer, */
    bool is_read_only;
    const char *unless; /* but for when this parameter is given, and not false */
} methods[] = {
    {.name = "id", .handle = handle_id, .is_read_only = true, .unless = "rotate"},
    {.name = "peer.add", .handle = handle_add, .kind = &peer_entries},
    {.name = "peer.list", .handle = handle_list, .kind = &peer_entries, .is_read_only = true},
    {.name = "peer.set", .handle = handle_set, .kind = &peer_entries},
    {.name = "peer.remove", .handle = handle_remove, .kind = &peer_entries},
    {.name = "store.add", .handle = handle_add, .kind = &store_entries},
    {.name = "store.list", .handle = handle_list, .kind = &store_entries, .is_read_only = true},
    {.name = "store.set", .handle = handle_set, .kind = &store_entries},
    {.name = "store.remove", .handle = handle_remove, .kind = &store_entries},
    {.name = "store.rescan", .handle = handle_rescan, .kind = &store_entries},
    {.name = "store.reset", .handle = handle_reset, .kind = &store_entries},
    {.name = "store.token", .handle = handle_token, .kind = &store_entries},
    {.name = "task.add", .handle = handle_task_add, .kind = &task_entries},
    {.name = "task.list", .handle = handle_list, .kind = &task_entries, .is_read_only = true},
    {.name = "task.set", .handle = handle_set, .kind = &task_entries},
    {.name = "task.remove", .handle = handle_remove, .kind = &task_entries},
    {.name = "task.pause", .handle = handle_pause, .kind = &task_entries},
    {.name = "task.resume", .handle = handle_resume, .kind = &task_entries},
    {.name = "stat", .handle = handle_stat, .is_read_only = true},
    {.name = "events", .handle = handle_events, .is_read_only = true},
    {.name = "restore", .handle = handle_restore},
    {.name = "status", .handle = handle_status, .is_read_only = true},
    {.name = "wait", .handle = handle_wait},
    {.name = "conflicts", .handle = handle_conflicts, .is_read_only = true, .unless = "clear"},
    {.name = "verify", .handle = handle_verify},
    {.name = "doctor", .handle = handle_doctor},
    {.name = "bench", .handle = handle_bench},
    {.name = "promote", .handle = handle_promote},
    {.name = "demote", .handle = handle_demote},
    {.name = "export", .handle = handle_export, .is_read_only = true},
    {.name = "apply", .handle = handle_apply},
};

/* All that one member of a cluster can ask of another. None changes the configuration. */
static const struct method member_methods[] = {
    {.name = "held", .handle = handle_held},
    {.name = "status", .handle = handle_status},
    {.name = "wait", .handle = handle_wait_within},
    {.name = "verify", .handle = handle_verify},
    {.name = "stat", .handle = handle_stat},
    {.name = "events", .handle = handle_events},
    {.name = "conflicts", .handle = handle_conflicts},
    {.name = "store.rescan", .handle = handle_rescan, .kind = &store_entries},
    {.name = "store.sample", .handle = handle_sample, .kind = &store_entries},
    {.name = "task.confirm_deletes", .handle = handle_confirm_deletes, .kind = &task_entries},
};

static void dispatch(struct request request, const char *method, const struct method *table,
                     size_t count)
{
    request.config = settings_config(request.api->settings);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(table[i].name, method) == 0) {
            request.kind = table[i].kind;
            table[i].handle(&request);
            return;
        }
    }
    rpc_fail(request.call, CONTROL_UNKNOWN_METHOD, "spated %s has no method \"%.80s\"%s",
             SPATE_VERSION, method, request.is_from_member ? " for members" : "");
}

bool api_is_read_only(const char *method, const json_t *parameters)
{
    for (const struct method *row = methods; row < methods + G_N_ELEMENTS(methods); row++) {
        if (strcmp(row->name, method) != 0)
            continue;

        const json_t *change = row->unless ? json_object_get(parameters, row->unless) : NULL;
        return row->is_read_only && (!change || json_is_false(change));
    }
    return false;
}

void api_handle(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    dispatch((struct request){context, .call = call, .parameters = parameters}, method, methods,
             G_N_ELEMENTS(methods));
}

void api_handle_member(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    dispatch(
        (struct request){context, .call = call, .parameters = parameters, .is_from_member = true},
        method, member_methods, G_N_ELEMENTS(member_methods));
}
