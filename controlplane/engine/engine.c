#include "controlplane/engine/state.h"

#include "controlplane/base/text.h"

void mail_send(struct engine *engine, struct letter letter)
{
    g_async_queue_push(engine->mail, g_memdup2(&letter, sizeof(letter)));
    event_active(engine->postman, 0, 0);
}

void mail_read(struct engine *engine, struct letter *letter)
{
    letter->read(engine, letter);
    g_free(letter->text);
    g_clear_pointer(&letter->bytes, g_bytes_unref);
    g_free(letter);
}

void mail_read_all(evutil_socket_t unused, short events, void *context)
{
    struct engine *engine = context;
    struct letter *letter;

    (void)unused;
    (void)events;
    while ((letter = g_async_queue_try_pop(engine->mail)))
        mail_read(engine, letter);
}

struct engine *engine_new(struct event_base *base, const char *home, size_t memory,
                          const struct config *config, GError **error)
{
    struct engine *engine = g_new0(struct engine, 1);

    engine->home = g_strdup(home);
    engine->catalog_path = g_build_filename(home, "catalog", NULL);
    engine->memory = memory;
    engine->config = config_new("");
    engine->limits = limits_new(base);
    engine->posts = g_ptr_array_new();
    engine->link_reasons = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    engine->waits = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, waits_free_one);
    engine->orders = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    engine->held = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    engine->released = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    engine->ledgers = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, ranges_free_ledger);
    engine->mail = g_async_queue_new();
    engine->postman = event_new(base, -1, 0, mail_read_all, engine);
    engine->reopener = evtimer_new(base, posts_reopen_catalog, engine);
    engine->restarter = evtimer_new(base, posts_restart, engine);
    if (posts_open_catalog(engine, config, error))
        return engine;
    engine_free(engine);
    return NULL;
}

void engine_attach(struct engine *engine, struct dataplane *dataplane, struct nbd_server *nbd,
                   const char *nbd_path)
{
    engine->dataplane = dataplane;
    engine->nbd = nbd;
    engine->nbd_path = text_escape(nbd_path);
}

const char *engine_nbd_path(const struct engine *engine)
{
    return engine->nbd_path;
}

void engine_stop(struct engine *engine)
{
    engine->stopping = true;
    posts_reconcile(engine);
    while (engine->posts->len > 0)
        mail_read(engine, g_async_queue_pop(engine->mail));
    mail_read_all(-1, 0, engine);
}

void engine_free(struct engine *engine)
{
    engine_stop(engine);
    g_clear_pointer(&engine->database, database_close);
    event_free(engine->restarter);
    event_free(engine->reopener);
    event_free(engine->postman);
    g_async_queue_unref(engine->mail);
    g_hash_table_unref(engine->ledgers);
    g_hash_table_unref(engine->released);
    g_hash_table_unref(engine->held);
    g_hash_table_unref(engine->orders);
    g_hash_table_unref(engine->waits);
    g_hash_table_unref(engine->link_reasons);
    g_ptr_array_unref(engine->posts);
    limits_free(engine->limits);
    config_free(engine->config);
    g_free(engine->suspension);
    g_free(engine->catalog_failure);
    g_free(engine->catalog_path);
    g_free(engine->ring_failure);
    g_free(engine->nbd_path);
    g_free(engine->home);
    g_free(engine);
}
