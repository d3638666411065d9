/*
 * A MongoDB change stream as a feed: its state, and all that it says to its listener. The reader's
 * thread may be stuck on a server, so a second one answers the flushes that it cannot serve.
 */
#include "controlplane/feed/mongodb_feed.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/feed/kind.h"
#include "controlplane/feed/mongodb_stream.h"
#include "controlplane/loop/loop.h"

#define OPENING_PATIENCE MILLISECONDS(1500)
#define CLOSING_PATIENCE MILLISECONDS(500)
#define NOTICE_LIFE SECONDS(24 * 3600)

/* Counted references: the owner's, and that of the reader's thread. */
struct mongodb_feed {
    struct feed feed;
    char *store;
    int64_t patience;
    struct mongodb_reader *reader;
    GThread *reading;
    GThread *watching;

    GMutex lock;
    GCond changed;
    bool is_closed;
    bool has_reader_ended;

    bool is_heard;    /* since the last failure */
    int64_t heard_at; /* or when the feed opened */
    bool awaits_room; /* so the silence is not the server's */
    char *failure;
    bool is_refused; /* waiting will not mend the failure */
    char *notice;
    int64_t noticed_at;

    uint64_t given;
    uint64_t kept;
    uint64_t flush_asked;
    uint64_t flush_answered;
    uint64_t doubts;
};

bool mongodb_feed_await_room(struct mongodb_feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    while (!feed->is_closed && feed->given - feed->kept >= FEED_UNKEPT_MAX) {
        feed->awaits_room = true;
        g_cond_wait(&feed->changed, &feed->lock);
        feed->awaits_room = false;
        feed->heard_at = g_get_monotonic_time();
    }
    return !feed->is_closed;
}

bool mongodb_feed_rest(struct mongodb_feed *feed, int64_t pause)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t until = g_get_monotonic_time() + pause;

    while (!feed->is_closed && g_cond_wait_until(&feed->changed, &feed->lock, until))
        continue;
    return !feed->is_closed;
}

uint64_t mongodb_feed_wanted_flush(struct mongodb_feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    return feed->flush_asked > feed->flush_answered ? feed->flush_asked : 0;
}

static void answer_flush(struct mongodb_feed *feed, uint64_t ticket)
{
    if (feed->is_closed || ticket <= feed->flush_answered)
        return;
    feed->flush_answered = ticket;
    feed->feed.listener.flushed(feed->feed.listener.context, ticket);
}

void mongodb_feed_flushed(struct mongodb_feed *feed, uint64_t ticket)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    answer_flush(feed, ticket);
}

void mongodb_feed_give(struct mongodb_feed *feed, struct mongodb_harvest *harvest, GBytes *position)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    const struct feed_listener *listener = &feed->feed.listener;

    if (feed->is_closed) {
        g_bytes_unref(position);
        return;
    }
    listener->counts->taken += harvest->taken;
    listener->counts->ignored += harvest->ignored;
    listener->counts->malformed += harvest->malformed;
    listener->keep(listener->context,
                   (struct feed_batch){g_steal_pointer(&harvest->keys), position,
                                       .ticket = ++feed->given, .is_behind = harvest->is_full});
}

void mongodb_feed_gap(struct mongodb_feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    if (!feed->is_closed)
        feed->feed.listener.gap(feed->feed.listener.context, false);
}

void mongodb_feed_heard(struct mongodb_feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    if (feed->failure && !feed->is_closed)
        log_info("store %s: following MongoDB again", feed->store);
    if (!feed->is_heard)
        g_cond_broadcast(&feed->changed);
    g_clear_pointer(&feed->failure, g_free);
    feed->is_refused = false;
    feed->is_heard = true;
    feed->heard_at = g_get_monotonic_time();
}

/* The words for one outage vary from attempt to attempt, so only the first are logged. */
void mongodb_feed_failed(struct mongodb_feed *feed, const GError *error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    bool is_refused = !error_is_outage(error);

    if (!feed->is_closed &&
        (!feed->failure || (is_refused && strcmp(feed->failure, error->message) != 0)))
        log_warning("store %s: %s", feed->store, error->message);
    g_free(feed->failure);
    feed->failure = g_strdup(error->message);
    feed->is_refused = is_refused;
    feed->is_heard = false;
    g_cond_broadcast(&feed->changed);
}

void mongodb_feed_notice(struct mongodb_feed *feed, const char *notice, bool is_news)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    if (!feed->is_closed && is_news)
        log_warning("store %s: %s", feed->store, notice);
    g_free(feed->notice);
    feed->notice = g_strdup(notice);
    feed->noticed_at = g_get_monotonic_time();
}

/* When the server counts as away, unless it is heard before. */
static int64_t end_of_patience(const struct mongodb_feed *feed)
{
    if (feed->is_refused)
        return 0;
    return (feed->awaits_room ? g_get_monotonic_time() : feed->heard_at) + feed->patience;
}

/* The doubt has the waiter scan, even if the feed is live again by the time that it asks. */
static void *watch_flushes(void *context)
{
    struct mongodb_feed *feed = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    while (!feed->is_closed) {
        if (feed->flush_answered == feed->flush_asked) {
            g_cond_wait(&feed->changed, &feed->lock);
        } else if (g_get_monotonic_time() < end_of_patience(feed)) {
            g_cond_wait_until(&feed->changed, &feed->lock, end_of_patience(feed));
        } else {
            feed->doubts++;
            answer_flush(feed, feed->flush_asked);
        }
    }
    return NULL;
}

static void clear_feed(void *data)
{
    struct mongodb_feed *feed = data;

    g_cond_clear(&feed->changed);
    g_mutex_clear(&feed->lock);
    g_free(feed->notice);
    g_free(feed->failure);
    g_free(feed->store);
}

static void *read_changes(void *context)
{
    struct mongodb_feed *feed = context;

    if (feed->reader)
        mongodb_reader_run(feed->reader);
    g_mutex_lock(&feed->lock);
    feed->has_reader_ended = true;
    g_cond_broadcast(&feed->changed);
    g_mutex_unlock(&feed->lock);
    g_atomic_rc_box_release_full(feed, clear_feed);
    return NULL;
}

/* A reader that is stuck on a server is left to end by itself. */
static void close_feed(struct feed *base)
{
    struct mongodb_feed *feed = (struct mongodb_feed *)base;
    int64_t until = g_get_monotonic_time() + CLOSING_PATIENCE;

    g_mutex_lock(&feed->lock);
    feed->is_closed = true;
    g_cond_broadcast(&feed->changed);
    while (!feed->has_reader_ended && g_cond_wait_until(&feed->changed, &feed->lock, until))
        continue;

    bool has_ended = feed->has_reader_ended;

    g_mutex_unlock(&feed->lock);
    if (has_ended)
        g_thread_join(feed->reading);
    else
        g_thread_unref(feed->reading);
    g_thread_join(feed->watching);
    g_atomic_rc_box_release_full(feed, clear_feed);
}

static struct feed_state state_of(struct feed *base)
{
    struct mongodb_feed *feed = (struct mongodb_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t now = g_get_monotonic_time();
    bool is_live = feed->is_heard && now < end_of_patience(feed);
    const char *reason = now - feed->noticed_at < NOTICE_LIFE ? feed->notice : NULL;

    if (!is_live)
        reason = feed->failure ? feed->failure : "waiting for MongoDB to answer";
    return (struct feed_state){"mongodb", .sees_all = is_live, .doubts = feed->doubts,
                               .reason = reason ? text_printable(reason) : NULL,
                               .is_live = is_live};
}

static void flush(struct feed *base, uint64_t ticket)
{
    struct mongodb_feed *feed = (struct mongodb_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    feed->flush_asked = MAX(feed->flush_asked, ticket);
    g_cond_broadcast(&feed->changed);
}

static void note_kept(struct feed *base, uint64_t ticket)
{
    struct mongodb_feed *feed = (struct mongodb_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    feed->kept = CLAMP(ticket, feed->kept, feed->given);
    if (feed->awaits_room)
        g_cond_broadcast(&feed->changed);
}

/*
 * The reader reports a gap when its first stream has begun. Without a server that may be never, and
 * the store's first scan must not wait for it.
 */
static void await_first_stream(struct mongodb_feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t until = g_get_monotonic_time() + OPENING_PATIENCE;

    while (!feed->is_heard && !feed->failure &&
           g_cond_wait_until(&feed->changed, &feed->lock, until))
        continue;
    if (feed->given == 0)
        feed->feed.listener.gap(feed->feed.listener.context, false);
}

struct feed *mongodb_feed_open(const struct store_config *store, struct feed_listener listener)
{
    static const struct feed_calls calls = {
        .close = close_feed, .state = state_of, .flush = flush, .kept = note_kept};
    struct mongodb_feed *feed = g_atomic_rc_box_new0(struct mongodb_feed);
    g_autoptr(GError) error = NULL;
    struct mongodb_address *address = mongodb_address_parse(store->feed_url, &error);

    feed->feed = (struct feed){&calls, listener};
    feed->store = g_strdup(store->name);
    feed->heard_at = g_get_monotonic_time();
    g_mutex_init(&feed->lock);
    g_cond_init(&feed->changed);
    if (address) {
        feed->patience = mongodb_patience(address);
        feed->reader = mongodb_reader_new(feed, address, store->location, listener.position);
    } else {
        mongodb_feed_failed(feed, error);
    }

    bool has_place = feed->reader && mongodb_reader_has_place(feed->reader);

    feed->watching = g_thread_new("feed-flushes", watch_flushes, feed);
    feed->reading = g_thread_new("feed", read_changes, g_atomic_rc_box_acquire(feed));
    if (!has_place)
        await_first_stream(feed);
    return &feed->feed;
}
