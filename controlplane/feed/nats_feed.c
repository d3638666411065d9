/* S3 events from a JetStream stream. A message is acknowledged once its keys are durable. */
#include "controlplane/base/error.h"
#include "controlplane/feed/nats_consumer.h"
#include "controlplane/feed/nats_spout.h"
#include "controlplane/feed/s3_events.h"
#include "controlplane/nats/pull.h"

#include <string.h>

#define SURVEY_PAUSE G_TIME_SPAN_SECOND
#define RETRY_PAUSE (500 * G_TIME_SPAN_MILLISECOND)
#define CONNECTING_PATIENCE G_TIME_SPAN_SECOND

static const struct pull_limits PULL_LIMITS = {4096, 16 << 20};

/* The subjects that acknowledge a batch's messages. */
struct receipts {
    uint64_t ticket;
    GPtrArray *subjects;
};

/* The thread's. */
struct nats_feed {
    struct spout spout;
    struct nats_address *address;
    struct nats_link *_Atomic link;
    struct s3_events events;
    struct nats_progress progress;
    struct nats_survey survey;
    uint64_t floor_given;
    GPtrArray *gathered; /* receipts' subjects */
    GQueue unkept;       /* struct receipts */
};

static void receipts_free(void *context)
{
    struct receipts *receipts = context;

    g_ptr_array_unref(receipts->subjects);
    g_free(receipts);
}

/* One that is lost only brings its message again. */
static void acknowledge_kept(struct nats_feed *feed)
{
    const struct receipts *first;

    while ((first = g_queue_peek_head(&feed->unkept)) && first->ticket <= feed->spout.kept) {
        natsConnection *connection = nats_link_connection(feed->link);

        for (guint i = 0; i < first->subjects->len; i++)
            if (natsConnection_Publish(connection, first->subjects->pdata[i], NULL, 0) != NATS_OK)
                break;
        receipts_free(g_queue_pop_head(&feed->unkept));
    }
}

static void give(struct nats_feed *feed)
{
    if (!spout_give(&feed->spout, nats_progress_encode(&feed->progress), false))
        return;

    struct receipts receipts = {feed->spout.given, feed->gathered};

    g_queue_push_tail(&feed->unkept, g_memdup2(&receipts, sizeof(receipts)));
    feed->gathered = g_ptr_array_new_with_free_func(g_free);
    feed->floor_given = nats_progress_floor(&feed->progress);
}

static void report(struct nats_feed *feed, enum nats_loss loss)
{
    const struct feed_listener *listener = &feed->spout.feed.listener;

    if (loss == NATS_LOST_THE_PAST)
        listener->gap(listener->context, false);
    else if (loss == NATS_LOST_CONSUMER)
        spout_lose(&feed->spout, "its consumer or stream in NATS was deleted or made anew");
    else if (loss == NATS_LOST_MESSAGES)
        spout_lose(&feed->spout, "its stream in NATS has dropped messages that were not read "
                                 "(raise the stream's limits if this recurs)");
}

static jsConsumerInfo *survey(struct nats_feed *feed, GError **error)
{
    jsCtx *jetstream = nats_link_jetstream_if_up(feed->link, error);
    jsConsumerInfo *consumer =
        jetstream ? nats_consumer_survey(jetstream, feed->address, &feed->survey, error) : NULL;

    if (!consumer)
        return NULL;

    enum nats_loss loss = nats_progress_survey(&feed->progress, &feed->survey);

    feed->survey.is_consumer_new = false;
    report(feed, loss);
    if (loss || nats_progress_floor(&feed->progress) != feed->floor_given)
        give(feed);
    return consumer;
}

static void take(struct nats_feed *feed, struct pulled pulled)
{
    report(feed, nats_progress_take(&feed->progress, pulled.sequence, pulled.follows_on));
    feed->spout.is_behind = pulled.pending >= FEED_BATCH_KEYS_MAX;
    s3_events_read(&feed->events, nats_bytes(pulled.message), feed->spout.keys);
    g_ptr_array_add(feed->gathered, g_strdup(natsMsg_GetReply(pulled.message)));
}

static void read_until(struct nats_feed *feed, struct pull *pull, int64_t until)
{
    struct spout *spout = &feed->spout;

    while (!pull->failure && !mailbox_is_shut(spout->mailbox) && g_get_monotonic_time() < until) {
        bool may_give = feed->gathered->len > 0 && spout_is_idle(spout);

        acknowledge_kept(feed);

        struct pulled pulled = pull_next(pull, may_give ? 0 : until);

        if (pulled.sequence)
            take(feed, pulled);
        if ((may_give && !pulled.message) ||
            MAX(feed->gathered->len, spout->keys->len) >= FEED_BATCH_KEYS_MAX)
            give(feed);
        natsMsg_Destroy(pulled.message);
    }
}

/* Until something fails, or the feed closes. */
static void follow(struct nats_feed *feed, GError **error)
{
    g_autoptr(jsConsumerInfo) consumer = survey(feed, error);
    struct pull pull;

    if (!consumer)
        return;
    pull_begin(&pull, feed->spout.mailbox, nats_link_connection(feed->link), consumer, PULL_LIMITS);
    spout_set_state(&feed->spout, (struct feed_state){.is_live = true});
    while (consumer) {
        read_until(feed, &pull, g_get_monotonic_time() + SURVEY_PAUSE);
        g_clear_pointer(&consumer, jsConsumerInfo_Destroy);
        if (pull.failure)
            error_set(error, "cannot read NATS stream %s: %s", feed->address->stream, pull.failure);
        else if (!mailbox_is_shut(feed->spout.mailbox))
            consumer = survey(feed, error);
    }
    pull_end(&pull);
    if (feed->gathered->len > 0 && !mailbox_is_shut(feed->spout.mailbox))
        give(feed);
}

static void nudge(void *mailbox)
{
    mailbox_nudge(mailbox);
}

static bool open_link(struct nats_feed *feed, GError **error)
{
    struct mailbox *mailbox = feed->spout.mailbox;
    g_autofree char *name = g_strconcat("spate feed ", feed->spout.store, NULL);

    feed->link = nats_link_open(feed->address, name, nudge, mailbox, error);
    return feed->link && mailbox_rest(mailbox, g_get_monotonic_time() + CONNECTING_PATIENCE);
}

static void *run(void *context)
{
    struct nats_feed *feed = context;

    do {
        g_autoptr(GError) error = NULL;

        if (feed->link || open_link(feed, &error))
            follow(feed, &error);
        if (error)
            spout_set_state(&feed->spout, (struct feed_state){.reason = g_strdup(error->message)});
    } while (mailbox_rest(feed->spout.mailbox, g_get_monotonic_time() + RETRY_PAUSE));
    acknowledge_kept(feed);
    return NULL;
}

static void close_feed(struct feed *base)
{
    struct nats_feed *feed = (struct nats_feed *)base;

    if (feed->link)
        nats_link_hurry(feed->link);
    spout_stop(&feed->spout);
    if (feed->link)
        nats_link_close(feed->link);
    spout_clear(&feed->spout);
    nats_address_free(feed->address);
    s3_events_clear(&feed->events);
    g_ptr_array_unref(feed->gathered);
    g_queue_clear_full(&feed->unkept, receipts_free);
    g_free(feed);
}

struct feed *nats_feed_open(const struct store_config *store, struct feed_listener listener)
{
    static const struct feed_calls calls = {close_feed, spout_state, .kept = spout_kept};
    struct nats_feed *feed = g_new0(struct nats_feed, 1);
    g_autoptr(GError) error = NULL;

    spout_init(&feed->spout, (struct feed){&calls, listener}, store->name, "nats");
    feed->events = s3_events_of(store->location, true, listener.counts);
    feed->progress = nats_progress_decode(listener.position);
    feed->floor_given = nats_progress_floor(&feed->progress);
    feed->gathered = g_ptr_array_new_with_free_func(g_free);
    feed->address = nats_address_parse(store->feed_url, NATS_FOR_FEED, &error);
    /* The first scan must not wait for a server that may never answer. */
    if (feed->floor_given == 0)
        listener.gap(listener.context, false);
    if (!feed->address) {
        spout_set_state(&feed->spout, (struct feed_state){.reason = g_strdup(error->message)});
        return &feed->spout.feed;
    }
    if (!feed->address->consumer)
        feed->address->consumer = nats_consumer_default_name(store->id, feed->address->subject);
    spout_start(&feed->spout, run);
    return &feed->spout.feed;
}
