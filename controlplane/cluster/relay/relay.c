/* Starts and stops the relay's parts as the configuration and the leases change. */
#include "controlplane/cluster/relay/relay.h"

#include "controlplane/cluster/relay/courier.h"
#include "controlplane/cluster/relay/leader.h"
#include "controlplane/cluster/relay/reader.h"
#include "controlplane/cluster/relay/replay.h"

struct relay {
    struct relay_streams *streams;
    struct relay_courier *courier;
    struct config *config;
    GHashTable *led;      /* by store: its struct relay_leader, or NULL if it needs none */
    GPtrArray *dismissed; /* leaders that may still be closing their feeds */
};

struct relay *relay_new(const struct hub *hub)
{
    struct relay *relay = g_new(struct relay, 1);
    struct relay_streams *streams = relay_streams_new(hub);

    *relay = (struct relay){
        streams,
        relay_courier_new(streams),
        config_new(hub->site),
        g_hash_table_new(NULL, NULL),
        g_ptr_array_new_with_free_func((GDestroyNotify)relay_leader_free),
    };
    return relay;
}

static void dismiss(struct relay *relay, struct relay_leader *leader)
{
    for (guint i = relay->dismissed->len; i-- > 0;)
        if (relay_leader_has_stopped(relay->dismissed->pdata[i]))
            g_ptr_array_remove_index_fast(relay->dismissed, i);
    if (leader) {
        relay_leader_dismiss(leader);
        g_ptr_array_add(relay->dismissed, leader);
    }
}

static void review_leaders(struct relay *relay)
{
    GHashTableIter led;
    void *id, *leader;

    g_hash_table_iter_init(&led, relay->led);
    while (g_hash_table_iter_next(&led, &id, &leader)) {
        const struct store_config *store = config_find_store(relay->config, GPOINTER_TO_SIZE(id));
        bool is_needed = store && relay_needs_leader(store);

        if (leader && is_needed && relay_leader_follows(leader, store))
            continue;
        dismiss(relay, leader);
        g_hash_table_iter_replace(&led,
                                  is_needed ? relay_leader_start(relay->streams, store) : NULL);
    }
}

void relay_free(struct relay *relay)
{
    g_autoptr(GList) leaders = g_hash_table_get_values(relay->led);

    for (const GList *link = leaders; link; link = link->next)
        dismiss(relay, link->data);
    relay_courier_free(relay->courier);
    g_ptr_array_unref(relay->dismissed);
    g_hash_table_unref(relay->led);
    config_free(relay->config);
    relay_streams_free(relay->streams);
    g_free(relay);
}

void relay_apply(struct relay *relay, const struct config *config, uint64_t revision)
{
    config_free(relay->config);
    relay->config = config_copy(config);
    relay_streams_apply(relay->streams, config, revision);
    review_leaders(relay);
    relay_courier_sweep(relay->courier);
}

void relay_lead(struct relay *relay, uint64_t store, bool is_leading)
{
    void *id = GSIZE_TO_POINTER(store);

    if (!is_leading) {
        dismiss(relay, g_hash_table_lookup(relay->led, id));
        g_hash_table_remove(relay->led, id);
    } else if (!g_hash_table_contains(relay->led, id)) {
        g_hash_table_insert(relay->led, id, NULL);
        review_leaders(relay);
    }
}

void relay_deliver(struct relay *relay, const struct store_config *store, GBytes *message,
                   delivered_fn *done, void *context)
{
    relay_courier_post(relay->courier, store, message, done, context);
}

struct feed *relay_open_feed(void *relay, const struct store_config *store,
                             struct feed_listener listener)
{
    return relay_reader_open(((struct relay *)relay)->streams, store, listener);
}

void relay_doubt(void *relay, uint64_t store, GPtrArray *keys)
{
    relay_courier_doubt(((struct relay *)relay)->courier, store, keys);
}

bool relay_replay(void *relay, struct replay *replay, GPtrArray *keys, GError **error)
{
    return relay_replay_page(((struct relay *)relay)->streams, replay, keys, error);
}
