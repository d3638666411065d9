#include "controlplane/api/methods.h"

#include "controlplane/base/text.h"
#include "controlplane/base/version.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/validate.h"
#include "controlplane/engine.h"
#include "controlplane/peer/peers.h"

#include <string.h>

struct request {
    const struct api *api;
    const struct config *config;
    const struct entry_kind *kind; /* of a method on peers, stores or tasks */
    struct rpc_call *call;
    json_t *parameters;
};

static void refuse(struct rpc_call *call, const GError *error)
{
    rpc_fail(call, CONTROL_REFUSED, "%s", error->message);
}

/* Unpacks the parameters by jansson's `format`, and allows no others. False ends the call. */
static bool decode(const struct request *request, const char *format, ...)
{
    json_error_t fault;
    va_list arguments;

    va_start(arguments, format);
    int result = json_vunpack_ex(request->parameters, &fault, 0, format, arguments);
    va_end(arguments);
    if (result != 0)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS, "wrong parameters: %s", fault.text);
    return result == 0;
}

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

/* NULL ends the call. */
static const void *require(const struct request *request, const struct entry_kind *kind,
                           const char *name)
{
    g_autoptr(GError) error = NULL;
    const void *entry = config_require(kind, request->config, name, &error);

    if (!entry)
        refuse(request->call, error);
    return entry;
}

static bool decode_optional_task(const struct request *request, const char **task)
{
    *task = NULL;
    return decode(request, "{s?s!}", "task", task) &&
           (!*task || require(request, &task_entries, *task));
}

static void reply_with_entry(const struct request *request, const void *entry, const GError *error)
{
    if (entry)
        rpc_reply(request->call, entry_to_json(request->kind, entry, ENTRY_SHOWN));
    else
        refuse(request->call, error);
}

static void on_added(void *context, const void *entry, const GError *error)
{
    g_autofree struct request *request = context;

    reply_with_entry(request, entry, error);
}

static void handle_add(const struct request *request)
{
    void *entry = entry_new(request->kind);

    if (!decode_entry(request, entry, ENTRY_ADDED))
        return;

    struct request *later = g_new(struct request, 1);
    *later = (struct request){.kind = request->kind, .call = request->call};
    settings_add(request->api->settings, request->kind, entry, on_added, later);
}

static void handle_list(const struct request *request)
{
    if (decode(request, "{!}"))
        rpc_reply(request->call, entry_list_to_json(request->kind, request->config, ENTRY_SHOWN));
}

static void handle_set(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    const void *before =
        decode(request, "{ss}", "name", &name) ? require(request, request->kind, name) : NULL;

    if (!before)
        return;

    void *changed = entry_copy(request->kind, before);
    if (!decode_entry(request, changed, ENTRY_SET))
        return;

    const void *after = settings_replace(request->api->settings, request->kind, changed, &error);
    reply_with_entry(request, after, error);
}

static void handle_remove(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;

    if (!decode(request, "{ss!}", "name", &name))
        return;
    if (settings_remove(request->api->settings, request->kind, name, &error))
        rpc_reply(request->call, json_pack("{ss}", "removed", name));
    else
        refuse(request->call, error);
}

static void handle_id(const struct request *request)
{
    if (decode(request, "{!}"))
        rpc_reply(request->call, json_pack("{ss ss}", "site", request->config->site, "key",
                                           request->api->own_key));
}

static void keep_only_task(json_t *status, const char *name)
{
    json_t *tasks = json_object_get(status, "tasks");

    for (size_t i = json_array_size(tasks); i-- > 0;)
        if (g_strcmp0(json_string_value(json_object_get(json_array_get(tasks, i), "name")), name))
            json_array_remove(tasks, i);
}

static void handle_status(const struct request *request)
{
    const char *task;

    if (!decode_optional_task(request, &task))
        return;

    g_autofree char *nic = text_escape(request->api->nic);
    json_t *status = json_pack("{ss ss ss}", "site", request->config->site, "version",
                               SPATE_VERSION, "nic", nic);
    peers_status(request->api->peers, status);
    engine_status(request->api->engine, status);
    if (task)
        keep_only_task(status, task);
    rpc_reply(request->call, status);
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
    const char *task;

    if (decode_optional_task(request, &task))
        rpc_on_cancel(request->call, cancel_wait,
                      engine_wait(request->api->engine, task, on_wait_done, request->call));
}

static const struct method {
    const char *name;
    void (*handle)(const struct request *request);
    const struct entry_kind *kind;
} methods[] = {
    {"id", handle_id, NULL},
    {"peer.add", handle_add, &peer_entries},
    {"peer.list", handle_list, &peer_entries},
    {"peer.set", handle_set, &peer_entries},
    {"peer.remove", handle_remove, &peer_entries},
    {"store.add", handle_add, &store_entries},
    {"store.list", handle_list, &store_entries},
    {"store.set", handle_set, &store_entries},
    {"store.remove", handle_remove, &store_entries},
    {"task.add", handle_add, &task_entries},
    {"task.list", handle_list, &task_entries},
    {"task.set", handle_set, &task_entries},
    {"task.remove", handle_remove, &task_entries},
    {"status", handle_status, NULL},
    {"wait", handle_wait, NULL},
};

void api_handle(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    const struct api *api = context;

    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        if (strcmp(methods[i].name, method) == 0) {
            methods[i].handle(&(struct request){api, settings_config(api->settings),
                                                methods[i].kind, call, parameters});
            return;
        }
    }
    rpc_fail(call, CONTROL_UNKNOWN_METHOD, "spated %s has no method \"%.80s\"", SPATE_VERSION,
             method);
}
