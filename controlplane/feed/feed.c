/* Chooses the kind of feed, and passes calls on to it. */
#include "controlplane/feed/kind.h"

#include "controlplane/store/store.h"

static void close_blind(struct feed *feed)
{
    g_free(feed);
}

static struct feed_state blind_state(struct feed *feed)
{
    (void)feed;
    return (struct feed_state){
        "scan", .reason = g_strdup("only scans find changes; see --feed minio and --feed webhook")};
}

static struct feed *blind_feed_open(struct feed_listener listener)
{
    static const struct feed_calls calls = {.close = close_blind, .state = blind_state};
    struct feed *feed = g_new(struct feed, 1);

    *feed = (struct feed){&calls, listener};
    return feed;
}

struct feed *feed_open(const struct store_config *store, struct feed_listener listener)
{
    switch (store->feed) {
    case FEED_MINIO:
        return minio_feed_open(store, listener);
    case FEED_MONGODB:
        return mongodb_feed_open(store, listener);
    case FEED_NATS:
        return nats_feed_open(store, listener);
    case FEED_WEBHOOK:
        return webhook_feed_open(store, listener);
    default:
        return store_is_bucket(store->location) ? blind_feed_open(listener)
                                                : directory_feed_open(store, listener);
    }
}

void feed_close(struct feed *feed)
{
    feed->calls->close(feed);
}

void feed_watch(struct feed *feed, const char *directory)
{
    if (feed->calls->watch)
        feed->calls->watch(feed, directory);
}

void feed_flush(struct feed *feed, uint64_t ticket)
{
    if (feed->calls->flush)
        feed->calls->flush(feed, ticket);
    else
        feed->listener.flushed(feed->listener.context, ticket);
}

bool feed_is_oplog(const struct feed *feed)
{
    return feed->calls->kept != NULL;
}

void feed_kept(struct feed *feed, uint64_t ticket)
{
    feed->calls->kept(feed, ticket);
}

void feed_seen(struct feed *feed, const char *key)
{
    if (feed->calls->seen)
        feed->calls->seen(feed, key);
}

bool feed_receive(struct feed *feed, struct bytes message, GPtrArray *keys)
{
    return feed->calls->receive && feed->calls->receive(feed, message, keys);
}

struct feed_state feed_state(struct feed *feed)
{
    return feed->calls->state(feed);
}
