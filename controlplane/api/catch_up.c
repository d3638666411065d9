#include "controlplane/api/catch_up.h"

#include "controlplane/api/methods.h"
#include "controlplane/cluster/cluster.h"

#include <string.h>

struct held_call {
    struct api *api;
    struct rpc_call *call; /* NULL once its client has gone */
    char *method;
    json_t *parameters;
};

static void handle(struct api *api, struct rpc_call *call, const char *method, json_t *parameters)
{
    if (strcmp(method, "promote") == 0 || strcmp(method, "demote") == 0)
        rpc_fail(call, CONTROL_REFUSED,
                 "a cluster's stores keep their roles; to %s one, remove it here and add it in its "
                 "new role",
                 method);
    else if (strcmp(method, "id") == 0 && !api->cluster->knows_site)
        rpc_fail(call, CONTROL_REFUSED, "the site's key is not known until this member joins: %s",
                 api->cluster->trouble);
    else
        api_handle(api, call, method, parameters);
}

static void on_client_gone(void *context)
{
    ((struct held_call *)context)->call = NULL;
}

static void on_current(void *context)
{
    g_autofree struct held_call *held = context;

    if (held->call) {
        rpc_on_cancel(held->call, NULL, NULL);
        handle(held->api, held->call, held->method, held->parameters);
    }
    g_free(held->method);
    json_decref(held->parameters);
}

void api_handle_when_current(void *context, struct rpc_call *call, const char *method,
                             json_t *parameters)
{
    struct api *api = context;
    /* They are how one learns that NATS is away. */
    bool is_hurried = strcmp(method, "status") == 0 || strcmp(method, "doctor") == 0;

    if (is_hurried && api->cluster->trouble) {
        handle(api, call, method, parameters);
        return;
    }

    struct held_call *held = g_new(struct held_call, 1);
    *held = (struct held_call){api, call, g_strdup(method), json_incref(parameters)};
    rpc_on_cancel(call, on_client_gone, held);
    cluster_catch_up(api->cluster, is_hurried, on_current, held);
}
