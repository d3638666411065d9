#include "controlplane/api/conflicts.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/site.h"
#include "controlplane/base/error.h"
#include "controlplane/engine.h"
#include "controlplane/steward/conflict_list.h"

static json_t *clear(struct engine *engine, const struct store_config *store, GError **error)
{
    g_autofree char *folder = conflict_list_folder(store->location);
    uint64_t cleared;

    if (!engine_clear_conflicts(engine, store->name, &cleared, error))
        return NULL;
    return json_pack("{ss sI ss}", "store", store->name, "cleared", (json_int_t)cleared, "folder",
                     folder);
}

void handle_conflicts(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    int clearing = false;
    json_int_t left = INT64_MAX;
    json_t *result = NULL;

    if (!request_decode(request, "{ss s?b s?I s?{}!}", "store", &name, "clear", &clearing, "left",
                        &left, "members"))
        return;

    const struct store_config *store = request_require_keys(request, name);
    if (!store)
        return;
    if (left < 0) {
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS, "\"left\" must be 0 or more");
        return;
    }
    if (store->accept[0] && request_is_for_site(request)) {
        (clearing ? site_clear_conflicts : site_list_conflicts)(request);
        return;
    }
    if (!store->accept[0])
        error_set(&error,
                  "store %s is a source, in which nothing is kept aside; ask for the conflicts of "
                  "its replica, at that site",
                  name);
    else if (clearing)
        result = clear(request->api->engine, store, &error);
    else
        result = engine_list_conflicts(request->api->engine, name, (uint64_t)left, &error);
    if (result)
        rpc_reply(request->call, result);
    else
        request_refuse(request, error);
}
