/* Keeps a steward running for each store, and starts them anew when the catalog has failed. */
#include "controlplane/engine/state.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/entry.h"

/* Of the engine's memory; the rest holds content for targets that lag a little. */
#define CATALOG_SHARE(memory) ((memory) / 4 * 3)

#define RESTART_PATIENCE G_USEC_PER_SEC

static const struct timeval REOPEN_PAUSE = {.tv_sec = 1};

struct steward *posts_steward_of(const struct engine *engine, const struct store_config *store)
{
    for (guint i = 0; store && i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (post->store == store->id && !post->stopping)
            return post->steward;
    }
    return NULL;
}

struct steward *posts_require_steward(const struct engine *engine, const char *store,
                                      GError **error)
{
    struct steward *steward = posts_steward_of(engine, config_find(engine->config->stores, store));

    if (!steward) {
        error_set(error, "store %s is not running: %s", store,
                  engine->catalog_failure ? engine->catalog_failure
                                          : "it is still closing; try again");
    }
    return steward;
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

static void read_steward_stopped(struct engine *engine, const struct letter *letter)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        struct post *post = engine->posts->pdata[i];

        if (post->steward != letter->subject)
            continue;
        steward_free(post->steward);
        if (!config_find_store(engine->config, post->store))
            database_drop_store(engine->database, post->store);
        g_ptr_array_remove_index(engine->posts, i);
        store_entries.free(post->options);
        g_free(post);
        break;
    }
    posts_reconcile(engine);
}

static void steward_stopped(void *context, struct steward *steward)
{
    mail_send(context, (struct letter){read_steward_stopped, .subject = steward});
}

static void read_catalog_failed(struct engine *engine, const struct letter *letter)
{
    const char *cause = engine->database ? database_failure(engine->database) : NULL;

    (void)letter;
    if (!cause || engine->catalog_failure)
        return;

    g_autofree char *failure =
        g_strdup_printf("the catalog in %s failed: %s", engine->catalog_path, cause);

    engine->catalog_failure = text_printable(failure);
    log_warning("all stores stop, because %s", engine->catalog_failure);
    posts_reconcile(engine);
}

static void catalog_failed(void *context)
{
    mail_send(context, (struct letter){.read = read_catalog_failed});
}

bool posts_open_catalog(struct engine *engine, GError **error)
{
    engine->database = database_open(engine->catalog_path, CATALOG_SHARE(engine->memory),
                                     catalog_failed, engine, error);
    return engine->database != NULL;
}

void posts_reopen_catalog(evutil_socket_t unused, short events, void *context)
{
    struct engine *engine = context;
    g_autoptr(GError) error = NULL;

    (void)unused;
    (void)events;
    g_clear_pointer(&engine->database, database_close);
    g_clear_pointer(&engine->catalog_failure, g_free);
    if (posts_open_catalog(engine, &error))
        log_info("the catalog is open again");
    else
        engine->catalog_failure = text_printable(error->message);
    posts_reconcile(engine);
}

/* Those that a steward takes only when it starts. */
static bool options_differ(const struct store_config *a, const struct store_config *b)
{
    return a->writable != b->writable || a->privileged != b->privileged || a->feed != b->feed ||
           a->scan_seconds != b->scan_seconds || a->keep_seconds != b->keep_seconds ||
           a->keep_every_seconds != b->keep_every_seconds || !a->accept[0] != !b->accept[0] ||
           !config_same_access(a, b);
}

static const char *why_to_stop(const struct engine *engine, const struct post *post)
{
    const struct store_config *store = config_find_store(engine->config, post->store);

    if (engine->stopping)
        return "the daemon is stopping";
    if (engine->catalog_failure)
        return engine->catalog_failure;
    if (!store || options_differ(store, post->options))
        return "its store was changed or removed meanwhile";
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

static void start_steward(struct engine *engine, const struct store_config *store)
{
    struct steward_host host = {engine->database, engine->dataplane,  waits_report, steward_stopped,
                                events_happened,  &engine->listening, engine};
    struct post *post = g_new(struct post, 1);

    *post = (struct post){steward_start(&host, store), store->id,
                          .options = entry_copy(&store_entries, store)};
    g_ptr_array_add(engine->posts, post);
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

static struct config *with_held_tasks_paused(const struct engine *engine)
{
    struct config *config = config_copy(engine->config);

    for (guint i = 0; i < config->tasks->len; i++) {
        struct task_config *task = config->tasks->pdata[i];
        const struct store_config *source = config_find(config->stores, task->source);

        task->paused |= source->discarding || g_hash_table_contains(engine->held, &source->id);
    }
    return config;
}

static void start_and_configure(struct engine *engine)
{
    g_autoptr(owned_config) config = with_held_tasks_paused(engine);
    size_t share_memory = share_memory_for_each(engine);

    for (guint i = 0; i < config->stores->len; i++) {
        const struct store_config *store = config->stores->pdata[i];

        if (!is_occupied(engine, store))
            start_steward(engine, store);
        if (posts_steward_of(engine, store))
            steward_configure(posts_steward_of(engine, store), config, share_memory);
    }
}

void posts_reconcile(struct engine *engine)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        struct post *post = engine->posts->pdata[i];
        const char *reason = post->stopping ? NULL : why_to_stop(engine, post);

        if (reason) {
            post->stopping = true;
            steward_stop(post->steward, reason);
        }
    }
    if (engine->catalog_failure && engine->posts->len == 0 && !engine->stopping)
        evtimer_add(engine->reopener, &REOPEN_PAUSE);
    if (!engine->catalog_failure && !engine->stopping)
        start_and_configure(engine);
    orders_begin_waiting(engine);
}

void engine_hold_tasks(struct engine *engine, uint64_t store, bool held)
{
    if (held)
        g_hash_table_add(engine->held, g_memdup2(&store, sizeof(store)));
    else
        g_hash_table_remove(engine->held, &store);
    posts_reconcile(engine);
}

static bool any_is_stopping(const struct engine *engine)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        if (((const struct post *)engine->posts->pdata[i])->stopping)
            return true;
    }
    return false;
}

void engine_apply(struct engine *engine, const struct config *config)
{
    config_free(engine->config);
    engine->config = config_copy(config);
    limits_apply(engine->limits, engine->dataplane, config);
    posts_reconcile(engine);

    /* So that a store whose options changed is running again for the next command, as a rule. */
    int64_t deadline = g_get_monotonic_time() + RESTART_PATIENCE;
    GQueue set_aside = G_QUEUE_INIT;
    struct letter *letter;

    while (any_is_stopping(engine) &&
           (letter = g_async_queue_timeout_pop(
                engine->mail, (guint64)MAX(deadline - g_get_monotonic_time(), 0)))) {
        if (letter->read == read_steward_stopped)
            mail_read(engine, letter);
        else
            g_queue_push_tail(&set_aside, letter);
    }
    while (set_aside.tail)
        g_async_queue_push_front(engine->mail, g_queue_pop_tail(&set_aside));
}
