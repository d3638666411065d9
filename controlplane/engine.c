#include "controlplane/engine.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/steward/exchange.h"
#include "controlplane/steward/status.h"

/* Of the engine's memory; the rest holds content for targets that lag a little. */
#define CATALOG_SHARE(memory) ((memory) / 4 * 3)

#define RESTART_PATIENCE G_USEC_PER_SEC

static const struct timeval REOPEN_PAUSE = {.tv_sec = 1};

/* A steward, and what it was started with. */
struct post {
    struct steward *steward;
    uint64_t store;
    char *location;
    struct store_config options; /* without its strings */
    bool stopping;
};

struct engine {
    char *catalog_path;
    size_t memory;
    struct database *database; /* NULL while it cannot be opened again */
    char *catalog_failure;     /* while it is set, no steward starts */
    struct event *reopener;
    struct dataplane *dataplane;
    struct config *config;
    GPtrArray *posts;
    GHashTable *link_reasons;
    GHashTable *waits; /* by number */
    uint64_t last_wait;
    atomic_bool listening;
    void (*listener)(void *context, json_t *events);
    void *listener_context;
    bool stopping;

    GAsyncQueue *mail; /* from other threads */
    struct event *postman;
};

struct engine_wait {
    struct engine *engine;
    uint64_t number;
    size_t outstanding;
    GString *failures;
    void (*done)(void *context, const char *failure);
    void *context;
};

struct letter {
    void (*read)(struct engine *engine, const struct letter *letter);
    void *subject;
    uint64_t number;
    char *text;
    GBytes *bytes;
};

static void send_letter(struct engine *engine, struct letter letter)
{
    g_async_queue_push(engine->mail, g_memdup2(&letter, sizeof(letter)));
    event_active(engine->postman, 0, 0);
}

static void read_letter(struct engine *engine, struct letter *letter)
{
    letter->read(engine, letter);
    g_free(letter->text);
    g_clear_pointer(&letter->bytes, g_bytes_unref);
    g_free(letter);
}

static void read_mail(evutil_socket_t unused, short events, void *context)
{
    struct engine *engine = context;
    struct letter *letter;

    (void)unused;
    (void)events;
    while ((letter = g_async_queue_try_pop(engine->mail)))
        read_letter(engine, letter);
}

static struct steward *steward_of(const struct engine *engine, const struct store_config *store)
{
    for (guint i = 0; store && i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (post->store == store->id && !post->stopping)
            return post->steward;
    }
    return NULL;
}

static const struct store_config *store_of(const struct engine *engine, const struct post *post)
{
    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];

        if (store->id == post->store)
            return store;
    }
    return NULL;
}

static void read_wait_ended(struct engine *engine, const struct letter *letter)
{
    struct engine_wait *wait = g_hash_table_lookup(engine->waits, &letter->number);

    if (!wait)
        return;
    if (letter->text)
        g_string_append_printf(wait->failures, "%s%s", wait->failures->len ? "; " : "",
                               letter->text);
    if (--wait->outstanding > 0)
        return;
    wait->done(wait->context, wait->failures->len ? wait->failures->str : NULL);
    g_hash_table_remove(engine->waits, &letter->number);
}

static void wait_ended(void *context, uint64_t wait, const char *failure)
{
    send_letter(context,
                (struct letter){read_wait_ended, .number = wait, .text = g_strdup(failure)});
}

static void read_events(struct engine *engine, const struct letter *letter)
{
    if (engine->listener)
        engine->listener(engine->listener_context, letter->subject);
    json_decref(letter->subject);
}

static void events_happened(void *context, json_t *events)
{
    send_letter(context, (struct letter){read_events, .subject = events});
}

void engine_listen(struct engine *engine, void (*listener)(void *context, json_t *events),
                   void *context)
{
    engine->listener = listener;
    engine->listener_context = context;
    engine->listening = listener != NULL;
}

static void reconcile(struct engine *engine);

static void read_steward_stopped(struct engine *engine, const struct letter *letter)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        struct post *post = engine->posts->pdata[i];

        if (post->steward != letter->subject)
            continue;
        steward_free(post->steward);
        if (!store_of(engine, post))
            database_drop_store(engine->database, post->store);
        g_ptr_array_remove_index(engine->posts, i);
        g_free(post->location);
        g_free(post);
        break;
    }
    reconcile(engine);
}

static void steward_stopped(void *context, struct steward *steward)
{
    send_letter(context, (struct letter){read_steward_stopped, .subject = steward});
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
    reconcile(engine);
}

static void catalog_failed(void *context)
{
    send_letter(context, (struct letter){.read = read_catalog_failed});
}

static bool open_catalog(struct engine *engine, GError **error)
{
    engine->database = database_open(engine->catalog_path, CATALOG_SHARE(engine->memory),
                                     catalog_failed, engine, error);
    return engine->database != NULL;
}

static void reopen_catalog(evutil_socket_t unused, short events, void *context)
{
    struct engine *engine = context;
    g_autoptr(GError) error = NULL;

    (void)unused;
    (void)events;
    g_clear_pointer(&engine->database, database_close);
    g_clear_pointer(&engine->catalog_failure, g_free);
    if (open_catalog(engine, &error))
        log_info("the catalog is open again");
    else
        engine->catalog_failure = text_printable(error->message);
    reconcile(engine);
}

/* Those that a steward takes only when it starts. */
static bool options_differ(const struct store_config *a, const struct store_config *b)
{
    return a->privileged != b->privileged || a->feed != b->feed ||
           a->scan_seconds != b->scan_seconds || a->keep_seconds != b->keep_seconds ||
           a->keep_every_seconds != b->keep_every_seconds;
}

static const char *why_to_stop(const struct engine *engine, const struct post *post)
{
    const struct store_config *store = store_of(engine, post);

    if (engine->stopping)
        return "the daemon is stopping";
    if (engine->catalog_failure)
        return engine->catalog_failure;
    if (!store || options_differ(store, &post->options))
        return "its store was changed or removed during the wait";
    return NULL;
}

/* One that is stopping may still be landing files there. */
static bool is_occupied(const struct engine *engine, const struct store_config *store)
{
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (post->store == store->id || strcmp(post->location, store->location) == 0)
            return true;
    }
    return false;
}

static void start_steward(struct engine *engine, const struct store_config *store)
{
    struct steward_host host = {engine->database, engine->dataplane,  wait_ended, steward_stopped,
                                events_happened,  &engine->listening, engine};
    struct post *post = g_new(struct post, 1);

    *post = (struct post){steward_start(&host, store), store->id, g_strdup(store->location), *store,
                          false};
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

static void reconcile(struct engine *engine)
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
    if (engine->catalog_failure || engine->stopping)
        return;

    size_t share_memory = share_memory_for_each(engine);

    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];

        if (!is_occupied(engine, store))
            start_steward(engine, store);
        if (steward_of(engine, store))
            steward_configure(steward_of(engine, store), engine->config, share_memory);
    }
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
    reconcile(engine);

    /* So that a store whose options changed is running again for the next command, as a rule. */
    int64_t deadline = g_get_monotonic_time() + RESTART_PATIENCE;
    GQueue set_aside = G_QUEUE_INIT;
    struct letter *letter;

    while (any_is_stopping(engine) &&
           (letter = g_async_queue_timeout_pop(
                engine->mail, (guint64)MAX(deadline - g_get_monotonic_time(), 0)))) {
        if (letter->read == read_steward_stopped)
            read_letter(engine, letter);
        else
            g_queue_push_tail(&set_aside, letter);
    }
    while (set_aside.tail)
        g_async_queue_push_front(engine->mail, g_queue_pop_tail(&set_aside));
}

/* A sender learns nothing of a store that does not accept it, not even that it exists. */
static char *refusal_for(struct engine *engine, const char *sender, const struct greeting *greeting)
{
    const struct store_config *store = config_find(engine->config->stores, greeting->store);
    const char *site = engine->config->site;

    if (store && g_strv_contains((const char *const *)store->accept, sender))
        return g_strdup(engine->catalog_failure);
    if (steward_of(engine, store))
        steward_count_refused_sender(steward_of(engine, store));
    return g_strdup_printf("%s has no store %s that accepts %s; add it there with --accept %s",
                           site, greeting->store, sender, sender);
}

static void read_stream(struct engine *engine, const struct letter *letter)
{
    const char *sender = letter->text ? letter->text : engine->config->site;
    struct decoder in =
        decoder_over(g_bytes_get_data(letter->bytes, NULL), g_bytes_get_size(letter->bytes));
    struct greeting greeting;

    if (!greeting_decode(&in, &greeting)) {
        exchange_turn_away(letter->subject, "the greeting was malformed");
        return;
    }

    g_autofree char *refusal = engine->stopping ? NULL : refusal_for(engine, sender, &greeting);
    struct steward *steward =
        steward_of(engine, config_find(engine->config->stores, greeting.store));

    if (steward && !refusal)
        steward_admit(steward, letter->subject, sender, &greeting);
    else
        exchange_turn_away(letter->subject, refusal);
}

void engine_on_stream(void *context, struct stream *stream, const char *peer, const void *greeting,
                      size_t greeting_length)
{
    send_letter(context, (struct letter){read_stream, stream, .text = g_strdup(peer),
                                         .bytes = g_bytes_new(greeting, greeting_length)});
}

void engine_link_changed(struct engine *engine, const char *peer, const char *reason)
{
    if (reason) {
        g_hash_table_insert(engine->link_reasons, g_strdup(peer), g_strdup(reason));
        return;
    }
    g_hash_table_remove(engine->link_reasons, peer);
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (!post->stopping)
            steward_link_up(post->steward, peer);
    }
}

static json_t *status_of_task(const struct engine *engine, const struct task_config *task,
                              const json_t *targets_by_task)
{
    json_t *targets = json_incref(json_object_get(targets_by_task, task->name));

    if (!targets) {
        targets = json_array();
        for (GStrv name = task->targets; *name; name++)
            json_array_append_new(targets, status_of_idle_target(*name, engine->catalog_failure));
    }
    return json_pack("{ss ss so}", "name", task->name, "source", task->source, "targets", targets);
}

void engine_status(struct engine *engine, json_t *status)
{
    json_t *stores = json_array();
    json_t *tasks = json_array();
    json_t *targets_by_task = json_object();

    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];
        struct steward *steward = steward_of(engine, store);
        json_t *entry = status_of_idle_store(store, engine->catalog_failure);

        if (steward)
            steward_status(steward, entry, targets_by_task, engine->link_reasons);
        json_array_append_new(stores, entry);
    }
    for (guint i = 0; i < engine->config->tasks->len; i++) {
        json_array_append_new(
            tasks, status_of_task(engine, engine->config->tasks->pdata[i], targets_by_task));
    }
    json_decref(targets_by_task);
    json_object_set_new(status, "stores", stores);
    json_object_set_new(status, "tasks", tasks);
}

static struct steward *running_steward(const struct engine *engine, const char *store,
                                       GError **error)
{
    struct steward *steward = steward_of(engine, config_find(engine->config->stores, store));

    if (!steward) {
        error_set(error, "store %s is not running: %s", store,
                  engine->catalog_failure ? engine->catalog_failure
                                          : "it is still closing; try again");
    }
    return steward;
}

bool engine_rescan(struct engine *engine, const char *store, GError **error)
{
    struct steward *steward = running_steward(engine, store, error);

    if (steward)
        steward_rescan(steward);
    return steward != NULL;
}

bool engine_confirm_deletes(struct engine *engine, const char *task, GError **error)
{
    const struct task_config *config = config_find(engine->config->tasks, task);
    struct steward *steward = running_steward(engine, config->source, error);

    if (!steward)
        return false;
    steward_confirm_deletes(steward, task);
    return database_sync(engine->database) ||
           error_set(error, "the catalog failed: %s", database_failure(engine->database));
}

json_t *engine_stat(struct engine *engine, const char *store, const char *key, GError **error)
{
    struct steward *steward = running_steward(engine, store, error);
    json_t *status = steward && strlen(key) <= KEY_MAX ? steward_stat(steward, key) : NULL;
    g_autofree char *shown = text_escape(key);

    if (steward && !status)
        error_set(error, "store %s knows no key %s", store, shown);
    return status;
}

static bool is_source_of(const struct config *config, const char *store, const char *task_or_null)
{
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (strcmp(task->source, store) == 0 &&
            (!task_or_null || strcmp(task->name, task_or_null) == 0))
            return true;
    }
    return false;
}

struct engine_wait *engine_wait(struct engine *engine, const char *task,
                                void (*done)(void *context, const char *failure), void *context)
{
    struct engine_wait *wait = g_new(struct engine_wait, 1);
    const char *failure = NULL;

    *wait = (struct engine_wait){engine, ++engine->last_wait, 1, g_string_new(NULL), done, context};
    g_hash_table_insert(engine->waits, &wait->number, wait);
    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];
        struct steward *steward = steward_of(engine, store);

        if (!is_source_of(engine->config, store->name, task))
            continue;
        if (steward) {
            wait->outstanding++;
            steward_begin_wait(steward, wait->number, task);
        } else {
            failure = engine->catalog_failure ? engine->catalog_failure
                                              : "a store is still closing; try again";
        }
    }
    wait_ended(engine, wait->number, failure);
    return wait;
}

void engine_cancel_wait(struct engine_wait *wait)
{
    struct engine *engine = wait->engine;
    uint64_t number = wait->number;

    g_hash_table_remove(engine->waits, &number);
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (!post->stopping)
            steward_cancel_wait(post->steward, number);
    }
}

static void wait_free(void *data)
{
    struct engine_wait *wait = data;

    g_string_free(wait->failures, true);
    g_free(wait);
}

struct engine *engine_new(struct event_base *base, const char *home, size_t memory, GError **error)
{
    struct engine *engine = g_new0(struct engine, 1);

    engine->catalog_path = g_build_filename(home, "catalog", NULL);
    engine->memory = memory;
    engine->config = config_new("");
    engine->posts = g_ptr_array_new();
    engine->link_reasons = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    engine->waits = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, wait_free);
    engine->mail = g_async_queue_new();
    engine->postman = event_new(base, -1, 0, read_mail, engine);
    engine->reopener = evtimer_new(base, reopen_catalog, engine);
    if (open_catalog(engine, error))
        return engine;
    engine_free(engine);
    return NULL;
}

void engine_attach(struct engine *engine, struct dataplane *dataplane)
{
    engine->dataplane = dataplane;
}

void engine_stop(struct engine *engine)
{
    engine->stopping = true;
    reconcile(engine);
    while (engine->posts->len > 0)
        read_letter(engine, g_async_queue_pop(engine->mail));
    read_mail(-1, 0, engine);
}

void engine_free(struct engine *engine)
{
    engine_stop(engine);
    g_clear_pointer(&engine->database, database_close);
    event_free(engine->reopener);
    event_free(engine->postman);
    g_async_queue_unref(engine->mail);
    g_hash_table_unref(engine->waits);
    g_hash_table_unref(engine->link_reasons);
    g_ptr_array_unref(engine->posts);
    config_free(engine->config);
    g_free(engine->catalog_failure);
    g_free(engine->catalog_path);
    g_free(engine);
}
