#include "controlplane/api/entries.h"

#include "controlplane/api/dry_runs.h"
#include "controlplane/api/methods.h"
#include "controlplane/api/site/site.h"
#include "controlplane/api/volumes.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/validate.h"
#include "controlplane/config/volumes.h"
#include "controlplane/engine.h"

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

void handle_add(const struct request *request)
{
    void *entry = entry_new(request->kind);

    if (decode_entry(request, entry, ENTRY_ADDED))
        settings_add(request->api->settings, request->kind, entry, on_added, keep(request, entry));
}

void handle_task_add(const struct request *request)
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

void handle_list(const struct request *request)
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

void handle_remove(const struct request *request)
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

void handle_reset(const struct request *request)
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

void handle_rescan(const struct request *request)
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

void handle_pause(const struct request *request)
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

void handle_resume(const struct request *request)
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
