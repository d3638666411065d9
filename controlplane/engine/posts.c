/* Keeps a custodian running for each store, and starts them anew when the catalog has failed. */
#include "controlplane/engine/state.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/entry.h"
#include "controlplane/volume/keeper/keeper.h"

/* Of the engine's memory; the rest holds content for targets that lag a little. */
#define CATALOG_SHARE(memory) ((memory) / 4 * 3)

/* Of the same, for all volumes. They use no catalog, and what they take is the data plane's. */
#define VOLUMES_SHARE(memory) ((memory) / 2)
#define VOLUME_MEMORY_MIN ((size_t)4 << 20)

#define RESTART_PATIENCE G_USEC_PER_SEC
#define RELEASE_PATIENCE (2 * G_USEC_PER_SEC)

static const struct timeval REOPEN_PAUSE = {.tv_sec = 1};
static const struct timeval RESTART_PAUSE = {.tv_sec = 5};

struct post *posts_find(const struct engine *engine, const struct store_config *store)
{
    for (guint i = 0; store && i < engine->posts->len; i++) {
        struct post *post = engine->posts->pdata[i];

        if (post->store == store->id && !post->stopping)
            return post;
    }
    return NULL;
}

static bool uses_catalog(const struct store_config *store)
{
    return !store_is_volume(store->location);
}

const char *posts_obstacle(const struct engine *engine, const struct store_config *store)
{
    return uses_catalog(store) ? engine->catalog_failure : engine->ring_failure;
}

const struct post *posts_require(const struct engine *engine, const char *store, GError **error)
{
    const struct store_config *config = config_find(engine->config->stores, store);
    const struct post *post = posts_find(engine, config);

    if (!post) {
        const char *obstacle = config ? posts_obstacle(engine, config) : NULL;

        error_set(error, "store %s is not running: %s", store,
                  obstacle ? obstacle : "it is still closing; try again");
    }
    return post;
}

static void read_events(struct engine *engine, const struct letter *letter)
{
    if (engine->listener)
        engine->listener(engine->listener_context, letter->subject);
    json_decref(letter->subject);
}

static void events_happened(void *context, json_t *events)
{
    mail_send(context, (struct letter){read_events, .subject = events});
}

static void read_stopped(struct engine *engine, const struct letter *letter)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        struct post *post = engine->posts->pdata[i];

        if (post->custodian != letter->subject)
            continue;
        post->calls->free(post->custodian);
        if (uses_catalog(post->options) && !config_find_store(engine->config, post->store))
            database_drop_store(engine->database, post->store);
        g_ptr_array_remove_index(engine->posts, i);
        store_entries.free(post->options);
        config_free(post->brief);
        g_free(post);
        break;
    }
    posts_reconcile(engine);
}

static void steward_stopped(void *context, struct steward *steward)
{
    mail_send(context, (struct letter){read_stopped, .subject = steward});
}

static void keeper_stopped(void *context, struct keeper *keeper)
{
    mail_send(context, (struct letter){read_stopped, .subject = keeper});
}

static void note_catalog_failure(struct engine *engine, const GError *error)
{
    if (g_strcmp0(engine->catalog_failure, error->message) != 0)
        log_warning("all stores but volumes stop, because %s", error->message);
    g_free(engine->catalog_failure);
    engine->catalog_failure = g_strdup(error->message);
    engine->is_catalog_damaged = !error_is_outage(error);
}

static void read_catalog_failed(struct engine *engine, const struct letter *letter)
{
    g_autoptr(GError) error = NULL;

    (void)letter;
    if (!engine->database || engine->catalog_failure || database_check(engine->database, &error))
        return;
    note_catalog_failure(engine, error);
    posts_reconcile(engine);
}

static void catalog_failed(void *context)
{
    mail_send(context, (struct letter){.read = read_catalog_failed});
}

static bool open_catalog(struct engine *engine, GError **error)
{
    engine->database = database_open(engine->catalog_path, CATALOG_SHARE(engine->memory),
                                     catalog_failed, engine, error);
    engine->is_catalog_new = engine->database && !database_was_used(engine->database);
    return engine->database != NULL;
}

static size_t count_volumes(const struct config *config)
{
    size_t volumes = 0;

    for (guint i = 0; i < config->stores->len; i++)
        volumes += !uses_catalog(config->stores->pdata[i]);
    return volumes;
}

bool posts_open_catalog(struct engine *engine, const struct config *config, GError **error)
{
    if (count_volumes(config) == 0)
        return open_catalog(engine, error);

    g_autoptr(GError) failure = NULL;

    if (!open_catalog(engine, &failure))
        note_catalog_failure(engine, failure);
    return true;
}

/* A cluster takes stock of its targets, and so needs no help. */
static void warn_of_new_catalog(struct engine *engine)
{
    bool is_needed = false;

    for (guint i = 0; engine->is_catalog_new && i < engine->config->stores->len; i++)
        is_needed |= uses_catalog(engine->config->stores->pdata[i]);
    if (is_needed && !engine->membership)
        log_warning("the catalog was missing, and is rebuilt from the stores; deletes that had not "
                    "travelled are forgotten, so run `spate verify` for each task to or from here");
    engine->is_catalog_new = false;
}

void posts_reopen_catalog(evutil_socket_t unused, short events, void *context)
{
    struct engine *engine = context;
    g_autoptr(GError) error = NULL;

    (void)unused;
    (void)events;
    g_clear_pointer(&engine->database, database_close);
    /* A damaged one may well open, only to fail again at the same place. */
    if (engine->is_catalog_damaged && g_file_test(engine->catalog_path, G_FILE_TEST_EXISTS)) {
        evtimer_add(engine->reopener, &REOPEN_PAUSE);
        return;
    }
    if (open_catalog(engine, &error)) {
        g_clear_pointer(&engine->catalog_failure, g_free);
        log_info("the catalog is open again");
        warn_of_new_catalog(engine);
    } else {
        note_catalog_failure(engine, error);
    }
    posts_reconcile(engine);
}

/* Those that a custodian takes only when it starts. */
static bool options_differ(const struct store_config *a, const struct store_config *b)
{
    return a->writable != b->writable || a->privileged != b->privileged || a->feed != b->feed ||
           a->scan_seconds != b->scan_seconds || a->keep_seconds != b->keep_seconds ||
           a->keep_every_seconds != b->keep_every_seconds || !a->accept[0] != !b->accept[0] ||
           g_strcmp0(a->feed_url, b->feed_url) != 0 || !config_same_access(a, b);
}

static const char *why_to_stop(const struct engine *engine, const struct post *post)
{
    const struct store_config *store = config_find_store(engine->config, post->store);

    if (engine->stopping)
        return "the daemon is stopping";
    if (engine->catalog_failure && uses_catalog(post->options))
        return engine->catalog_failure;
    if (!store || options_differ(store, post->options))
        return "its store was changed or removed meanwhile";
    if (g_hash_table_contains(engine->released, &post->store))
        return "its store is being reset";
    return NULL;
}

static bool share_a_place(const struct store_config *a, const struct store_config *b)
{
    return strcmp(a->location, b->location) == 0 &&
           (!store_is_bucket(a->location) || config_buckets_overlap(a, b));
}

/* One that is stopping may still be landing files there. */
static bool is_occupied(const struct engine *engine, const struct store_config *store)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (post->store == store->id || share_a_place(post->options, store))
            return true;
    }
    return false;
}

static bool may_start(const struct engine *engine, const struct store_config *store)
{
    return !(engine->catalog_failure && uses_catalog(store)) && !is_occupied(engine, store) &&
           !g_hash_table_contains(engine->released, &store->id);
}

static struct steward *start_steward(struct engine *engine, const struct store_config *store)
{
    struct steward_host host = {engine->database, engine->dataplane, waits_report,
                                steward_stopped,  events_happened,   &engine->listening,
                                engine,           engine->membership};

    return steward_start(&host, store);
}

static size_t memory_for_each_volume(const struct engine *engine)
{
    size_t volumes = count_volumes(engine->config);

    return MAX(VOLUMES_SHARE(engine->memory) / MAX(volumes, 1), VOLUME_MEMORY_MIN);
}

static struct keeper *start_keeper(struct engine *engine, const struct store_config *store)
{
    const struct keeper_host host = {
        .dataplane = engine->dataplane,
        .nbd = engine->nbd,
        .home = engine->home,
        .memory = memory_for_each_volume(engine),
        .wait_ended = waits_report,
        .stopped = keeper_stopped,
        .events = events_happened,
        .listening = &engine->listening,
        .context = engine,
    };
    g_autoptr(GError) error = NULL;
    struct keeper *keeper = keeper_start(&host, store, &error);

    if (keeper)
        return keeper;
    if (!engine->ring_failure)
        log_warning("store %s cannot start: %s", store->name, error->message);
    g_free(engine->ring_failure);
    engine->ring_failure = text_printable(error->message);
    evtimer_add(engine->restarter, &RESTART_PAUSE);
    return NULL;
}

static void start_custodian(struct engine *engine, const struct store_config *store)
{
    struct post post =
        store_is_volume(store->location)
            ? (struct post){&keeper_calls, .custodian = start_keeper(engine, store)}
            : (struct post){&steward_calls, .custodian = start_steward(engine, store)};

    if (!post.custodian)
        return;
    post.store = store->id;
    post.options = entry_copy(&store_entries, store);
    g_ptr_array_add(engine->posts, g_memdup2(&post, sizeof(post)));
    ranges_brief(engine, &post);
}

void posts_restart(evutil_socket_t unused, short events, void *context)
{
    struct engine *engine = context;

    (void)unused;
    (void)events;
    posts_reconcile(engine);
    if (!evtimer_pending(engine->restarter, NULL))
        g_clear_pointer(&engine->ring_failure, g_free);
}

/* Only a store with several targets shares anything. */
static size_t share_memory_for_each(const struct engine *engine)
{
    g_autoptr(GHashTable) sources = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) sharing = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < engine->config->tasks->len; i++) {
        const struct task_config *task = engine->config->tasks->pdata[i];

        if (!g_hash_table_add(sources, task->source) || g_strv_length(task->targets) > 1)
            g_hash_table_add(sharing, task->source);
    }
    return (engine->memory - CATALOG_SHARE(engine->memory)) / MAX(g_hash_table_size(sharing), 1);
}

/* All of the configuration that concerns one custodian. */
static struct config *brief_for(const struct engine *engine, const struct store_config *store)
{
    struct config *brief = config_new(engine->config->site);
    bool is_held = store->discarding || g_hash_table_contains(engine->held, &store->id);

    g_ptr_array_add(brief->stores, entry_copy(&store_entries, store));
    for (guint i = 0; i < engine->config->tasks->len; i++) {
        const struct task_config *task = engine->config->tasks->pdata[i];

        if (strcmp(task->source, store->name) != 0)
            continue;

        struct task_config *own = entry_copy(&task_entries, task);

        own->paused |= is_held;
        g_ptr_array_add(brief->tasks, own);
    }
    return brief;
}

static bool knows_already(const struct post *post, const struct config *brief, size_t share_memory)
{
    const struct config *known = post->brief;

    if (!known || post->share_memory != share_memory || known->tasks->len != brief->tasks->len)
        return false;
    for (guint i = 0; i < brief->tasks->len; i++) {
        if (!entry_equal(&task_entries, known->tasks->pdata[i], brief->tasks->pdata[i]))
            return false;
    }
    return entry_equal(&store_entries, known->stores->pdata[0], brief->stores->pdata[0]);
}

/* Telling a steward means waiting for its turn, so one is told only what is news to it. */
static void configure(struct post *post, struct config *brief, size_t share_memory)
{
    if (post->calls != &steward_calls || !knows_already(post, brief, share_memory))
        post->calls->configure(post->custodian, brief, share_memory);
    config_free(post->brief);
    post->brief = brief;
    post->share_memory = share_memory;
}

static void start_and_configure(struct engine *engine)
{
    size_t share_memory = share_memory_for_each(engine);
    size_t volume_memory = memory_for_each_volume(engine);

    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];

        if (may_start(engine, store))
            start_custodian(engine, store);

        struct post *post = posts_find(engine, store);

        if (post)
            configure(post, brief_for(engine, store),
                      store_is_volume(store->location) ? volume_memory : share_memory);
    }
}

static bool is_catalog_in_use(const struct engine *engine)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        if (uses_catalog(((const struct post *)engine->posts->pdata[i])->options))
            return true;
    }
    return false;
}

void posts_reconcile(struct engine *engine)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        struct post *post = engine->posts->pdata[i];
        const char *reason = post->stopping ? NULL : why_to_stop(engine, post);

        if (reason) {
            post->stopping = true;
            post->calls->stop(post->custodian, reason);
        }
    }
    if (engine->catalog_failure && !is_catalog_in_use(engine) && !engine->stopping)
        evtimer_add(engine->reopener, &REOPEN_PAUSE);
    if (!engine->stopping)
        start_and_configure(engine);
    orders_begin_waiting(engine);
}

static void mark_store(struct engine *engine, GHashTable *marks, uint64_t store, bool is_marked)
{
    if (is_marked)
        g_hash_table_add(marks, g_memdup2(&store, sizeof(store)));
    else
        g_hash_table_remove(marks, &store);
    posts_reconcile(engine);
}

void engine_hold_tasks(struct engine *engine, uint64_t store, bool held)
{
    mark_store(engine, engine->held, store, held);
}

static bool any_is_stopping(const struct engine *engine)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        if (((const struct post *)engine->posts->pdata[i])->stopping)
            return true;
    }
    return false;
}

static void await_stops(struct engine *engine, int64_t deadline)
{
    GQueue set_aside = G_QUEUE_INIT;
    struct letter *letter;

    while (any_is_stopping(engine) &&
           (letter = g_async_queue_timeout_pop(
                engine->mail, (guint64)MAX(deadline - g_get_monotonic_time(), 0)))) {
        if (letter->read == read_stopped)
            mail_read(engine, letter);
        else
            g_queue_push_tail(&set_aside, letter);
    }
    while (set_aside.tail)
        g_async_queue_push_front(engine->mail, g_queue_pop_tail(&set_aside));
}

/* So that a store which was added or changed is running for the next command, as a rule. */
static void settle(struct engine *engine, int64_t patience)
{
    int64_t deadline = g_get_monotonic_time() + patience;

    await_stops(engine, deadline);
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (!post->stopping && post->calls->settle)
            post->calls->settle(post->custodian, deadline);
    }
}

void engine_apply(struct engine *engine, const struct config *config)
{
    config_free(engine->config);
    engine->config = config_copy(config);
    warn_of_new_catalog(engine);
    ranges_drop_removed(engine);
    limits_apply(engine->limits, engine->dataplane, config);
    posts_reconcile(engine);
    settle(engine, RESTART_PATIENCE);
}

bool engine_release_volume(struct engine *engine, uint64_t store, bool released)
{
    mark_store(engine, engine->released, store, released);
    settle(engine, RELEASE_PATIENCE);
    for (guint i = 0; released && i < engine->posts->len; i++) {
        if (((const struct post *)engine->posts->pdata[i])->store == store)
            return false;
    }
    return true;
}
