/* Events that a server posts. They come by feed_receive(), so it needs no thread. */
#include "controlplane/feed/kind.h"
#include "controlplane/feed/s3_events.h"

struct webhook_feed {
    struct feed feed;
    struct s3_events events;
    char *store;
    atomic_bool is_heard;
};

static void close_feed(struct feed *base)
{
    struct webhook_feed *feed = (struct webhook_feed *)base;

    s3_events_clear(&feed->events);
    g_free(feed->store);
    g_free(feed);
}

static struct feed_state state_of(struct feed *base)
{
    struct webhook_feed *feed = (struct webhook_feed *)base;
    struct feed_state state = {"webhook", .is_live = feed->is_heard};

    if (!state.is_live)
        state.reason = g_strdup_printf("no event has come yet; have the server post them to "
                                       "/feeds/%s, with what `spate store token %s` prints",
                                       feed->store, feed->store);
    return state;
}

static bool receive(struct feed *base, struct bytes message, GPtrArray *keys)
{
    struct webhook_feed *feed = (struct webhook_feed *)base;
    bool is_understood = s3_events_read(&feed->events, message, keys);

    /* Nothing tells since when the server has been posting. */
    if (keys->len > 0 && !atomic_exchange(&feed->is_heard, true))
        base->listener.gap(base->listener.context, false);
    return is_understood;
}

struct feed *webhook_feed_open(const struct store_config *store, struct feed_listener listener)
{
    static const struct feed_calls calls = {close_feed, state_of, .receive = receive};
    struct webhook_feed *feed = g_new0(struct webhook_feed, 1);

    feed->feed = (struct feed){&calls, listener};
    feed->events = s3_events_of(store->location, true, listener.counts);
    feed->store = g_strdup(store->name);
    return &feed->feed;
}
