#include "controlplane/api/progress.h"

#include "controlplane/api/events.h"
#include "controlplane/api/methods.h"
#include "controlplane/api/site/site.h"
#include "controlplane/api/web.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/base/text.h"
#include "controlplane/base/version.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/engine.h"
#include "controlplane/peer/peers.h"

void handle_events(const struct request *request)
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
        if (g_strcmp0(json_text(json_array_get(tasks, i), "name"), name))
            json_array_remove(tasks, i);
}

json_t *own_status(const struct request *request, const char *task)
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

void handle_status(const struct request *request)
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

void handle_wait(const struct request *request)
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
