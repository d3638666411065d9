#include "controlplane/api/volumes.h"

#include "controlplane/api/methods.h"
#include "controlplane/base/error.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/volumes.h"
#include "controlplane/engine.h"

/* A call that is answered later. */
struct change {
    const struct api *api;
    struct rpc_call *call;
    uint64_t store;
    uint64_t size;
    struct engine_order *order;
};

static struct change *change_new(const struct request *request, const struct store_config *store)
{
    struct change *change = g_new(struct change, 1);

    *change = (struct change){request->api, request->call, store->id, store->size, NULL};
    return change;
}

static void answer(struct change *change, const void *store, const GError *error)
{
    request_reply_with_entry(&(struct request){.kind = &store_entries, .call = change->call}, store,
                             error);
    g_free(change);
}

static const void *remember_size(const struct change *change, GError **error)
{
    struct settings *settings = change->api->settings;
    const struct store_config *store = config_find_store(settings_config(settings), change->store);

    if (!store) {
        error_set(error, "the store was removed or reset by another command");
        return NULL;
    }

    struct store_config *grown = entry_copy(&store_entries, store);
    grown->size = change->size;
    return settings_replace(settings, &store_entries, grown, error);
}

static void on_grown(void *context, json_t *report)
{
    const char *failure = json_text(report, "failure");
    g_autoptr(GError) error = NULL;
    const void *store = NULL;

    if (failure)
        error_set(&error, "%s", failure);
    else
        store = remember_size(context, &error);
    answer(context, store, error);
}

static void on_gone(void *context)
{
    engine_cancel_order(((struct change *)context)->order);
    g_free(context);
}

static bool check_growth(const struct request *request, const struct store_config *changed,
                         GError **error)
{
    if (json_object_size(request->parameters) > 2)
        return error_set(error, "growing cannot be undone, so give --size without other options");
    if (config_is_replica(changed))
        return error_set(error,
                         "store %s is a replica, which grows with its primary; give --size there",
                         changed->name);
    return config_check_volume(changed, error);
}

void handle_growth(const struct request *request, struct store_config *changed)
{
    g_autoptr(GError) error = NULL;

    if (check_growth(request, changed, &error)) {
        struct change *change = change_new(request, changed);

        change->order = engine_grow_volume(request->api->engine, changed->name, changed->size,
                                           on_grown, change);
        rpc_on_cancel(request->call, on_gone, change);
    } else {
        request_refuse(request, error);
    }
    store_entries.free(changed);
}

static json_int_t count_clients(struct engine *engine, const struct store_config *store)
{
    json_auto_t *status = engine_store_status(engine, store);

    return json_integer_value(json_object_get(json_object_get(status, "volume"), "clients"));
}

static void on_reset(void *context, const void *store, const GError *error)
{
    struct change *change = context;

    engine_release_volume(change->api->engine, change->store, false);
    answer(change, store, error);
}

/* Its keeper holds the locks that a look at the image needs. */
static bool release(struct engine *engine, const struct store_config *store, GError **error)
{
    if (count_clients(engine, store) > 0)
        return error_set(error, "volume %s is in use over NBD; stop its clients before a reset",
                         store->name);
    if (engine_release_volume(engine, store->id, true))
        return true;
    engine_release_volume(engine, store->id, false);
    return error_set(error, "volume %s is slow to close; check its disk, and try again",
                     store->name);
}

void handle_volume_reset(const struct request *request, const struct store_config *wanted)
{
    g_autoptr(GError) error = NULL;

    if (config_check_volume(wanted, &error) && release(request->api->engine, wanted, &error))
        settings_reset_store(request->api->settings, wanted, on_reset, change_new(request, wanted));
    else
        request_refuse(request, error);
}
