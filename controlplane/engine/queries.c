/* Operators' questions and orders to running stores. */
#include "controlplane/engine/state.h"

#include "controlplane/base/error.h"
#include "controlplane/base/recent_errors.h"
#include "controlplane/base/text.h"
#include "controlplane/engine/load.h"
#include "controlplane/steward/conflict_list.h"
#include "controlplane/steward/status.h"
#include "controlplane/volume/keeper/keeper.h"

static json_t *status_of_idle_targets(const struct engine *engine, const struct task_config *task)
{
    const struct store_config *source = config_find(engine->config->stores, task->source);
    json_t *targets = json_array();

    for (GStrv name = task->targets; *name; name++) {
        json_t *target = status_of_idle_target(*name, posts_obstacle(engine, source));

        if (store_is_volume(source->location))
            keeper_describe_idle_target(target, task);
        json_array_append_new(targets, target);
    }
    return targets;
}

static json_t *status_of_task(const struct engine *engine, const struct task_config *task,
                              const json_t *targets_by_task)
{
    json_t *targets = json_incref(json_object_get(targets_by_task, task->name));

    if (!targets)
        targets = status_of_idle_targets(engine, task);
    return json_pack("{ss ss so}", "name", task->name, "source", task->source, "targets", targets);
}

/* One store's part of a status. */
struct inquiry {
    const struct post *post; /* NULL if it is not running */
    struct status_request request;
};

static void begin_inquiry(struct inquiry *inquiry, const struct engine *engine,
                          const struct store_config *store)
{
    const struct post *post = posts_find(engine, store);
    json_t *idle = status_of_idle_store(store, post ? NULL : posts_obstacle(engine, store));

    *inquiry = (struct inquiry){post, {idle, json_object(), engine->link_reasons}};
    if (post)
        post->calls->ask_status(post->custodian, &inquiry->request);
}

static json_t *end_inquiry(struct inquiry *inquiry, const struct store_config *store,
                           json_t *targets_by_task)
{
    struct status_request *request = &inquiry->request;

    if (inquiry->post)
        inquiry->post->calls->take_status(inquiry->post->custodian, request);
    if (store_is_volume(store->location) && !json_object_get(request->store, "volume"))
        keeper_describe_idle_store(request->store, store);
    json_object_update_new(targets_by_task, request->targets_by_task);
    return request->store;
}

static json_t *status_of_stores(const struct engine *engine, json_t *targets_by_task)
{
    const GPtrArray *configured = engine->config->stores;
    const guint count = configured->len;
    struct inquiry *inquiries = g_new(struct inquiry, count);
    json_t *stores = json_array();

    for (guint i = 0; i < count; i++)
        begin_inquiry(&inquiries[i], engine, configured->pdata[i]);
    for (guint i = 0; i < count; i++)
        json_array_append_new(stores,
                              end_inquiry(&inquiries[i], configured->pdata[i], targets_by_task));
    g_free(inquiries);
    return stores;
}

void engine_status(struct engine *engine, json_t *status)
{
    json_t *targets_by_task = json_object();
    json_t *stores = status_of_stores(engine, targets_by_task);
    json_t *tasks = json_array();

    for (guint i = 0; i < engine->config->tasks->len; i++) {
        json_array_append_new(
            tasks, status_of_task(engine, engine->config->tasks->pdata[i], targets_by_task));
    }
    json_decref(targets_by_task);
    json_object_set_new(status, "nbd", json_string(engine->nbd_path));
    json_object_set_new(status, "stores", stores);
    json_object_set_new(status, "tasks", tasks);
    json_object_set_new(status, "recent_errors", recent_errors_list());
    limits_status(engine->limits, status);
    load_status(engine->dataplane, status);
}

json_t *engine_store_status(struct engine *engine, const struct store_config *store)
{
    json_auto_t *targets_by_task = json_object();
    struct inquiry inquiry;

    begin_inquiry(&inquiry, engine, store);
    return end_inquiry(&inquiry, store, targets_by_task);
}

bool engine_has_catalog(const struct engine *engine)
{
    return !engine->catalog_failure;
}

bool engine_remembers_stores(const struct engine *engine)
{
    return engine->database && database_was_used(engine->database);
}

static struct steward *require_steward(const struct engine *engine, const char *store,
                                       GError **error)
{
    const struct post *post = posts_require(engine, store, error);

    if (post && post->calls == &steward_calls)
        return post->custodian;
    if (post)
        error_set(error, "store %s is a volume, which has no keys; see `spate status`", store);
    return NULL;
}

bool engine_rescan(struct engine *engine, const char *store, GError **error)
{
    struct steward *steward = require_steward(engine, store, error);

    if (steward)
        steward_rescan(steward);
    return steward != NULL;
}

static bool sync_catalog(const struct engine *engine, GError **error)
{
    return database_sync(engine->database) || database_check(engine->database, error);
}

bool engine_confirm_deletes(struct engine *engine, const char *task, GError **error)
{
    const struct task_config *config = config_find(engine->config->tasks, task);
    struct steward *steward = require_steward(engine, config->source, error);

    if (!steward)
        return false;
    steward_confirm_deletes(steward, task);
    return sync_catalog(engine, error);
}

bool engine_sample(struct engine *engine, const char *store, struct sample *sample, GError **error)
{
    struct steward *steward = require_steward(engine, store, error);

    if (steward)
        steward_sample(steward, sample);
    return steward != NULL;
}

json_t *engine_stat(struct engine *engine, const char *store, const char *key, GError **error)
{
    struct steward *steward = require_steward(engine, store, error);
    json_t *status = steward && strlen(key) <= KEY_MAX ? steward_stat(steward, key) : NULL;
    g_autofree char *shown = text_escape(key);

    if (steward && !status)
        error_set(error, "store %s knows no key %s", store, shown);
    return status;
}

json_t *engine_list_conflicts(struct engine *engine, const char *store, uint64_t left,
                              GError **error)
{
    struct steward *steward = require_steward(engine, store, error);
    const struct store_config *config = config_find(engine->config->stores, store);

    return steward ? conflict_list_page(steward, config->location, left) : NULL;
}

bool engine_clear_conflicts(struct engine *engine, const char *store, uint64_t *cleared,
                            GError **error)
{
    struct steward *steward = require_steward(engine, store, error);

    if (!steward)
        return false;
    *cleared = conflict_list_clear(steward);
    return sync_catalog(engine, error);
}

void engine_listen(struct engine *engine, void (*listener)(void *context, json_t *events),
                   void *context)
{
    engine->listener = listener;
    engine->listener_context = context;
    engine->listening = listener != NULL;
}
