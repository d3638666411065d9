/* Hands what comes from peers to the stewards. */
#include "controlplane/engine/state.h"

#include "controlplane/steward/exchange.h"
#include "controlplane/task/cascade.h"

/* A sender learns nothing of a store that does not accept it, not even that it exists. */
static char *refusal_for(struct engine *engine, const char *sender, const struct greeting *greeting)
{
    const struct store_config *store = config_find(engine->config->stores, greeting->store);
    const char *site = engine->config->site;

    if (store && g_strv_contains((const char *const *)store->accept, sender))
        return g_strdup(engine->catalog_failure);
    if (posts_steward_of(engine, store))
        steward_count_refused_sender(posts_steward_of(engine, store));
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
        posts_steward_of(engine, config_find(engine->config->stores, greeting.store));

    if (!steward || refusal)
        exchange_turn_away(letter->subject, refusal);
    else if (greeting.purpose == PURPOSE_CASCADE)
        cascade_admit(steward, letter->subject, sender);
    else if (greeting.purpose == PURPOSE_VERIFY)
        verify_admit(steward, letter->subject, sender);
    else
        steward_admit(steward, letter->subject, sender, &greeting);
}

void engine_on_stream(void *context, struct stream *stream, const char *peer, const void *greeting,
                      size_t greeting_length)
{
    mail_send(context, (struct letter){read_stream, stream, .text = g_strdup(peer),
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
