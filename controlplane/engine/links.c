/* Hands what comes from peers to the stores' custodians. */
#include "controlplane/engine/state.h"

#include "controlplane/steward/exchange.h"

static char *refusal_of_purpose(const struct engine *engine, const struct store_config *store,
                                enum purpose purpose)
{
    const char *site = engine->config->site;
    bool is_volume = store_is_volume(store->location);

    if (is_volume == (purpose == PURPOSE_VOLUME))
        return NULL;
    if (is_volume)
        return g_strdup_printf("store %s at %s is a volume, to which only a volume can be sent; "
                               "give the task another target",
                               store->name, site);
    return g_strdup_printf("store %s at %s is a %s, and a volume can be sent only to a volume; "
                           "add one there as volume:PATH",
                           store->name, site,
                           store_is_bucket(store->location) ? "bucket" : "directory");
}

/* A sender learns nothing of a store that does not accept it, not even that it exists. */
static char *refusal_for(struct engine *engine, const char *sender, const struct greeting *greeting)
{
    const struct store_config *store = config_find(engine->config->stores, greeting->store);
    const struct post *post = posts_find(engine, store);
    const char *site = engine->config->site;

    if (store && g_strv_contains((const char *const *)store->accept, sender))
        return post ? refusal_of_purpose(engine, store, greeting->purpose)
                    : g_strdup(posts_obstacle(engine, store));
    if (post)
        post->calls->count_refused_sender(post->custodian);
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
    if (greeting.purpose == PURPOSE_PROBE) {
        if (engine->admit_probe)
            engine->admit_probe(engine->probe_context, letter->subject, sender, &in);
        else
            exchange_turn_away(letter->subject, NULL);
        return;
    }

    g_autofree char *refusal = engine->stopping ? NULL : refusal_for(engine, sender, &greeting);
    const struct post *post =
        posts_find(engine, config_find(engine->config->stores, greeting.store));

    if (!post || refusal)
        exchange_turn_away(letter->subject, refusal);
    else
        post->calls->admit(post->custodian, letter->subject, sender, &greeting);
}

void engine_on_stream(void *context, struct stream *stream, const char *peer, const void *greeting,
                      size_t greeting_length)
{
    mail_send(context, (struct letter){read_stream, stream, .text = g_strdup(peer),
                                       .bytes = g_bytes_new(greeting, greeting_length)});
}

void engine_on_probe(struct engine *engine, probe_arrival_fn *admit, void *context)
{
    engine->admit_probe = admit;
    engine->probe_context = context;
}

static bool sends_to(const struct config *config, const char *store, const char *peer)
{
    g_autofree char *prefix = g_strconcat(peer, ":", NULL);

    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (!g_str_equal(task->source, store))
            continue;
        for (GStrv target = task->targets; *target; target++)
            if (g_str_has_prefix(*target, prefix))
                return true;
    }
    return false;
}

/* Telling a busy store takes a while, so after an outage not every store hears of every peer. */
void engine_link_changed(struct engine *engine, const char *peer, const char *reason)
{
    if (reason) {
        g_hash_table_insert(engine->link_reasons, g_strdup(peer), g_strdup(reason));
        return;
    }
    g_hash_table_remove(engine->link_reasons, peer);
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (!post->stopping && sends_to(engine->config, post->options->name, peer))
            post->calls->link_up(post->custodian, peer);
    }
}
