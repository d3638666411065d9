#include "controlplane/api/roles.h"

#include "controlplane/api/methods.h"
#include "controlplane/base/error.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/base/log.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/validate.h"
#include "controlplane/engine.h"

static const struct timeval RETRY_PAUSE = {.tv_sec = 5};

struct roles {
    struct settings *settings;
    struct engine *engine;
    GHashTable *changes; /* by the store's id */
    struct event *resumer;
};

struct role_change {
    struct roles *roles;
    uint64_t store;
    char *name;
    struct rpc_call *call; /* NULL if nobody is waiting */
    struct engine_order *order;
    bool promoting;
    bool discarding;
    bool switched;
    bool of_volume; /* its copy takes the new role first, and discards in that step */
    json_t *accept; /* or NULL, for those that it has */
    json_t *tasks;  /* the store's, when the command began */
    json_t *result;
};

static void change_free(void *data)
{
    struct role_change *change = data;

    g_clear_pointer(&change->order, engine_cancel_order);
    if (change->discarding)
        engine_hold_tasks(change->roles->engine, change->store, false);
    json_decref(change->result);
    json_decref(change->tasks);
    json_decref(change->accept);
    g_free(change->name);
    g_free(change);
}

static const struct store_config *store_of(const struct role_change *change)
{
    return config_find_store(settings_config(change->roles->settings), change->store);
}

static char *explain(const struct role_change *change, const char *failure)
{
    if (!change->switched)
        return g_strdup_printf("cannot %s store %s: %s", change->promoting ? "promote" : "demote",
                               change->name, failure);
    if (change->discarding)
        return g_strdup_printf("store %s is a replica now, but not all that is unsent has been "
                               "discarded; that is tried again by itself: %s",
                               change->name, failure);
    return g_strdup_printf("store %s is %s now, but does not run: %s", change->name,
                           !change->promoting  ? "a replica"
                           : change->of_volume ? "the primary"
                                               : "writable",
                           failure);
}

static void end(struct role_change *change, const char *failure)
{
    g_autofree char *message = failure ? explain(change, failure) : NULL;

    if (failure && change->switched && change->discarding)
        evtimer_add(change->roles->resumer, &RETRY_PAUSE);
    if (change->call && failure)
        rpc_fail(change->call, CONTROL_REFUSED, "%s", message);
    else if (change->call)
        rpc_reply(change->call, json_incref(change->result));
    g_hash_table_remove(change->roles->changes, &change->store);
}

static void on_client_gone(void *context)
{
    struct role_change *change = context;

    change->call = NULL;
    if (!change->switched && !change->of_volume)
        end(change, NULL);
}

static void take_step(struct role_change *change, struct role_request request,
                      engine_report_fn *next)
{
    change->order =
        engine_take_role_step(change->roles->engine, change->name, request, next, change);
}

/* False ends the change. */
static bool take_report(struct role_change *change, json_t *report)
{
    const char *failure = json_text(report, "failure");

    change->order = NULL;
    if (failure || !store_of(change)) {
        end(change, failure ? failure : "it was removed or reset meanwhile");
        return false;
    }
    json_object_update(change->result, report);
    json_object_del(change->result, "done");
    json_object_del(change->result, "failure");
    json_object_del(change->result, "identity");
    return true;
}

static void on_running(void *change, json_t *report)
{
    if (take_report(change, report))
        end(change, NULL);
}

static void on_discarded(void *context, json_t *report)
{
    struct role_change *change = context;
    g_autoptr(GError) error = NULL;

    if (!take_report(change, report))
        return;

    struct store_config *store = entry_copy(&store_entries, store_of(change));
    store->discarding = false;
    if (settings_change_role(change->roles->settings, store, &error))
        log_info("store %s has discarded what was unsent", change->name);
    end(change, error ? error->message : NULL);
}

static void go_on_after_switch(struct role_change *change)
{
    change->switched = true;
    if (change->discarding)
        take_step(change, (struct role_request){.step = ROLE_DISCARD}, on_discarded);
    else
        take_step(change, (struct role_request){.step = ROLE_CHECK}, on_running);
}

static json_t *tasks_from(const struct config *config, const char *store)
{
    json_t *tasks = json_array();

    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (strcmp(task->source, store) == 0)
            json_array_append_new(tasks, entry_to_json(&task_entries, task, ENTRY_STORED));
    }
    return tasks;
}

/* The store as it is now, in its new role; or NULL. */
static struct store_config *in_new_role(const struct role_change *change, const json_t *report,
                                        GError **error)
{
    struct store_config *store = entry_copy(&store_entries, store_of(change));
    json_auto_t *fields = json_pack("{ss sO*}", "name", change->name, "accept", change->accept);
    const char *identity = json_text(report, "identity");

    store->writable = change->promoting && store->accept[0];
    store->discarding = change->discarding;
    store->feed = FEED_AUTO;
    g_clear_pointer(&store->feed_url, g_free);
    if (identity) {
        g_free(store->identity);
        store->identity = g_strdup(identity);
    }
    if (entry_read(&store_entries, store, fields, ENTRY_SET, error) &&
        settings_check_role(change->roles->settings, store, error))
        return store;
    store_entries.free(store);
    return NULL;
}

static void on_prepared(void *context, json_t *report)
{
    struct role_change *change = context;
    struct settings *settings = change->roles->settings;
    g_autoptr(GError) error = NULL;

    if (!take_report(change, report))
        return;

    json_auto_t *tasks = tasks_from(settings_config(settings), change->name);
    if (!change->promoting && !change->of_volume && !json_equal(tasks, change->tasks)) {
        end(change, "its tasks were changed meanwhile; try again");
        return;
    }

    struct store_config *store = in_new_role(change, report, &error);
    if (!store || !settings_change_role(settings, store, &error)) {
        if (change->of_volume)
            g_prefix_error(&error, "the volume is idle until the same command succeeds: ");
        end(change, error->message);
        return;
    }
    log_info("%s store %s", change->promoting ? "promoted" : "demoted", change->name);
    go_on_after_switch(change);
}

static struct role_change *change_new(struct roles *roles, const struct store_config *store,
                                      bool promoting, bool discarding)
{
    struct role_change *change = g_new(struct role_change, 1);

    *change = (struct role_change){
        .roles = roles,
        .store = store->id,
        .name = g_strdup(store->name),
        .promoting = promoting,
        .discarding = discarding && !store_is_volume(store->location),
        .of_volume = store_is_volume(store->location),
        .tasks = tasks_from(settings_config(roles->settings), store->name),
        .result =
            json_pack("{ss ss}", "store", store->name, "role", promoting ? "writable" : "replica"),
    };
    g_hash_table_insert(roles->changes, &change->store, change);
    return change;
}

static void await(struct role_change *change, struct rpc_call *call)
{
    change->call = call;
    rpc_on_cancel(call, on_client_gone, change);
}

static void prepare(struct role_change *change, bool force, bool discard)
{
    take_step(change,
              (struct role_request){
                  .step = change->promoting ? ROLE_PREPARE_PROMOTION : ROLE_PREPARE_DEMOTION,
                  .force = force,
                  .discarding = discard,
              },
              on_prepared);
}

static void begin_for_volume(struct role_change *change, bool force, bool discard)
{
    json_t *result = change->result;

    if (change->promoting) {
        json_object_set_new(result, "forced", json_boolean(force));
        json_object_set_new(result, "nbd", json_string(engine_nbd_path(change->roles->engine)));
    } else if (discard) {
        json_object_set_new(result, "discarded", json_true());
    }
    prepare(change, force, discard);
}

static void begin_for_keys(struct role_change *change, bool force)
{
    json_auto_t *nothing = json_object();

    /* Or else what is about to be given up would be sent as soon as it is found. */
    if (change->discarding)
        engine_hold_tasks(change->roles->engine, change->store, true);
    if (!change->promoting && config_is_replica(store_of(change)))
        on_prepared(change, nothing);
    else
        prepare(change, force || change->discarding, change->discarding);
}

static void begin(struct role_change *change, const struct request *request, bool force,
                  bool discard)
{
    g_autoptr(GError) error = NULL;
    struct store_config *trial = in_new_role(change, NULL, &error);

    await(change, request->call);
    if (!trial) {
        end(change, error->message);
        return;
    }
    store_entries.free(trial);
    if (change->of_volume)
        begin_for_volume(change, force, discard);
    else
        begin_for_keys(change, force);
}

static bool check_idle(const struct roles *roles, const struct store_config *store, GError **error)
{
    return !g_hash_table_contains(roles->changes, &store->id) ||
           error_set(error, "store %s is being promoted or demoted already; wait for that",
                     store->name);
}

static bool check_promotion(const struct store_config *store, GError **error)
{
    /* Its copy knows best. */
    if (store_is_volume(store->location))
        return true;
    if (!store->accept[0])
        return error_set(error,
                         "store %s is a source, whose changes travel already; promote its "
                         "replica, at that site",
                         store->name);
    if (store->writable)
        return error_set(error, "store %s is writable already", store->name);
    return config_check_not_discarding(store, error);
}

void handle_promote(const struct request *request)
{
    struct roles *roles = request->api->roles;
    g_autoptr(GError) error = NULL;
    const char *name;
    int force = false;

    if (!request_decode(request, "{ss s?b!}", "store", &name, "force", &force))
        return;

    const struct store_config *store = request_require(request, &store_entries, name);
    if (store && check_promotion(store, &error) && check_idle(roles, store, &error))
        begin(change_new(roles, store, true, false), request, force, false);
    else if (store)
        request_refuse(request, error);
}

static bool check_demotion(const struct store_config *store, const json_t *accept, bool discard,
                           bool force, GError **error)
{
    bool is_volume = store_is_volume(store->location);

    if (is_volume && force)
        return error_set(error,
                         "store %s is a volume, which is demoted without --force; --discard gives "
                         "up writes that a newer primary lacks",
                         store->name);
    if (!is_volume && config_is_replica(store) && !discard)
        return error_set(error, "store %s is a replica already", store->name);
    if (accept ? json_array_size(accept) == 0 : !store->accept[0])
        return error_set(error,
                         "store %s would accept no site; name the one that it is to be a replica "
                         "of with --accept",
                         store->name);
    return true;
}

static bool accepts(const struct store_config *store, const json_t *accept_or_null)
{
    json_auto_t *shown = entry_to_json(&store_entries, store, ENTRY_SHOWN);

    return !accept_or_null || json_equal(accept_or_null, json_object_get(shown, "accept"));
}

void handle_demote(const struct request *request)
{
    struct roles *roles = request->api->roles;
    g_autoptr(GError) error = NULL;
    const char *name;
    json_t *accept = NULL;
    int discard = false;
    int force = false;

    if (!request_decode(request, "{ss s?o s?b s?b!}", "store", &name, "accept", &accept, "discard",
                        &discard, "force", &force))
        return;

    const struct store_config *store = request_require(request, &store_entries, name);
    if (!store)
        return;

    struct role_change *change = g_hash_table_lookup(roles->changes, &store->id);
    if (change && change->discarding && !change->call && discard && accepts(store, accept)) {
        await(change, request->call);
    } else if (check_demotion(store, accept, discard, force, &error) &&
               check_idle(roles, store, &error)) {
        change = change_new(roles, store, false, discard);
        change->accept = json_incref(accept);
        begin(change, request, force, discard);
    } else {
        request_refuse(request, error);
    }
}

static void resume_discards(evutil_socket_t unused, short events, void *context)
{
    struct roles *roles = context;
    const GPtrArray *stores = settings_config(roles->settings)->stores;

    (void)unused;
    (void)events;
    for (guint i = 0; i < stores->len; i++) {
        const struct store_config *store = stores->pdata[i];

        if (store->discarding && check_idle(roles, store, NULL))
            go_on_after_switch(change_new(roles, store, false, true));
    }
}

struct roles *roles_new(struct event_base *base, struct settings *settings, struct engine *engine)
{
    struct roles *roles = g_new(struct roles, 1);

    *roles = (struct roles){settings, engine,
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, change_free),
                            evtimer_new(base, resume_discards, roles)};
    resume_discards(-1, 0, roles);
    return roles;
}

void roles_free(struct roles *roles)
{
    if (!roles)
        return;
    g_hash_table_unref(roles->changes);
    event_free(roles->resumer);
    g_free(roles);
}
