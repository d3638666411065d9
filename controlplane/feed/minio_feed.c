/*
 * MinIO's listen stream: an endless reply with a JSON text on each line, and a space twice a
 * second. The client's thread reads it; the feed's own keeps it connected.
 */
#include "controlplane/base/text.h"
#include "controlplane/feed/kind.h"
#include "controlplane/feed/s3_events.h"
#include "controlplane/loop/loop.h"
#include "controlplane/store/s3/endpoint.h"

#include <errno.h>
#include <string.h>

#define SILENCE_LEAST MILLISECONDS(1500)
#define OPENING_PATIENCE MILLISECONDS(1500)
#define PAUSE_SHORTEST MILLISECONDS(250)
#define PAUSE_LONGEST SECONDS(30)

enum {
    LINE_BYTES_MAX = 1024 * 1024,
};

struct minio_feed {
    struct feed feed;
    struct s3_client *client;
    GThread *thread;

    /* The client's, while a request is out. */
    struct s3_events events;
    GByteArray *line;
    bool is_another_reply;
    _Atomic int64_t last_heard;

    GMutex lock;
    GCond changed;
    bool closing;
    bool has_ended; /* the request */
    bool is_live;
    char *reason; /* why it is not; NULL before the first attempt has ended */
};

/* Takes `reason`. */
static void set_state(struct minio_feed *feed, char *reason)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    bool was_live = feed->is_live;

    g_free(feed->reason);
    feed->reason = reason;
    feed->is_live = !reason;
    if (feed->is_live != was_live && !feed->closing)
        feed->feed.listener.gap(feed->feed.listener.context, false);
    g_cond_broadcast(&feed->changed);
}

static int add_to_line(struct minio_feed *feed, const uint8_t *from, const uint8_t *to)
{
    while (feed->line->len == 0 && from < to && g_ascii_isspace(*from))
        from++;
    if (feed->line->len + (size_t)(to - from) > LINE_BYTES_MAX)
        return -EMSGSIZE;
    g_byte_array_append(feed->line, from, (guint)(to - from));
    return 0;
}

static int read_lines(struct minio_feed *feed, struct bytes data, GPtrArray *keys)
{
    const uint8_t *end = data.data + data.length;
    const uint8_t *from = data.data;

    for (const uint8_t *newline; (newline = memchr(from, '\n', (size_t)(end - from)));
         from = newline + 1) {
        if (add_to_line(feed, from, newline) < 0)
            return -EMSGSIZE;
        if (feed->line->len > 0)
            s3_events_read(&feed->events, (struct bytes){feed->line->data, feed->line->len}, keys);
        g_byte_array_set_size(feed->line, 0);
    }
    return add_to_line(feed, from, end);
}

static int take(struct s3_request *request, uint64_t offset, struct bytes data)
{
    struct minio_feed *feed = request->context;
    const struct feed_listener *listener = &feed->feed.listener;

    if (data.length == 0)
        return 1;
    /* Other servers pass over what they do not know of the query, and list the bucket. */
    if (offset == 0 && data.data[0] != ' ' && data.data[0] != '{') {
        feed->is_another_reply = true;
        return -EPROTO;
    }
    feed->last_heard = g_get_monotonic_time();
    if (offset == 0)
        set_state(feed, NULL);

    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    int result = read_lines(feed, data, keys);

    if (keys->len > 0)
        listener->hint(listener->context, g_steal_pointer(&keys));
    return result < 0 ? result : 1;
}

static void note_end(struct s3_request *request)
{
    struct minio_feed *feed = request->context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    feed->has_ended = true;
    g_cond_broadcast(&feed->changed);
}

static void make_request(struct minio_feed *feed, struct s3_request *request)
{
    const char *prefix = feed->events.folder.prefix;

    s3_request_init(request, "GET", NULL);
    /* Changes of tags are among the first. */
    s3_query(request, "events", "s3:ObjectCreated:*");
    s3_query(request, "events", "s3:ObjectRemoved:*");
    s3_query(request, "max-keys", "1");
    /* MinIO refuses a backslash in a filter. */
    if (*prefix && !strchr(prefix, '\\'))
        s3_query(request, "prefix", prefix);
    request->is_endless = request->is_tried_once = true;
    request->take = take;
    request->done = note_end;
    request->context = feed;
}

/* The server has no work to do for a sign of life, so it gets less time than for an answer. */
static int64_t longest_silence(const struct minio_feed *feed)
{
    const struct endpoint *endpoint = s3_client_endpoint(feed->client, NULL);

    return MAX(endpoint ? endpoint->patience_us / 3 : 0, SILENCE_LEAST);
}

/* Returns whether it had to be ended from here. */
static bool await_end(struct minio_feed *feed, struct s3_request *request)
{
    int64_t silence = longest_silence(feed);

    g_mutex_lock(&feed->lock);
    while (!feed->has_ended && !feed->closing &&
           g_get_monotonic_time() < feed->last_heard + silence)
        g_cond_wait_until(&feed->changed, &feed->lock, feed->last_heard + silence);

    bool is_cut = !feed->has_ended;

    g_mutex_unlock(&feed->lock);
    if (is_cut)
        s3_cancel(feed->client, request);
    g_mutex_lock(&feed->lock);
    while (!feed->has_ended)
        g_cond_wait(&feed->changed, &feed->lock);
    feed->has_ended = false;
    g_mutex_unlock(&feed->lock);
    return is_cut;
}

static char *why_it_ended(const struct minio_feed *feed, const struct s3_request *request,
                          bool was_silent)
{
    if (feed->is_another_reply || request->error == -EOPNOTSUPP ||
        strcmp(request->code, "InvalidRequest") == 0)
        return g_strdup("the server has no listen stream, which is MinIO's own; give --feed "
                        "webhook, or --feed none");
    if (was_silent)
        return g_strdup("the listen stream fell silent; connecting again");
    if (strcmp(request->code, "AccessDenied") == 0)
        return g_strdup("the server refuses its listen stream; allow the credentials "
                        "s3:ListenBucketNotification");
    if (request->error == 0 || request->status == 200)
        return g_strdup("the listen stream broke off; connecting again");
    return g_strdup_printf("cannot open the listen stream: %s",
                           request->problem ? request->problem : store_strerror(request->error));
}

static void listen_once(struct minio_feed *feed)
{
    struct s3_request request;

    make_request(feed, &request);
    g_byte_array_set_size(feed->line, 0);
    feed->is_another_reply = false;
    feed->last_heard = g_get_monotonic_time();
    s3_submit(feed->client, &request);

    bool was_silent = await_end(feed, &request);

    set_state(feed, why_it_ended(feed, &request, was_silent));
    s3_request_clear(&request);
}

/* Returns whether to go on. */
static bool rest(struct minio_feed *feed, int64_t pause)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t until = g_get_monotonic_time() + pause;

    while (!feed->closing && g_cond_wait_until(&feed->changed, &feed->lock, until))
        continue;
    return !feed->closing;
}

static void *run(void *context)
{
    struct minio_feed *feed = context;
    int64_t pause = 0;

    do {
        int64_t began = g_get_monotonic_time();

        listen_once(feed);
        /* Each connection costs a scan, so one that does not last counts as a failure. */
        if (g_get_monotonic_time() - began > PAUSE_LONGEST)
            pause = 0;
    } while (rest(feed, back_off(&pause, PAUSE_SHORTEST, PAUSE_LONGEST)));
    return NULL;
}

static void close_feed(struct feed *base)
{
    struct minio_feed *feed = (struct minio_feed *)base;

    g_mutex_lock(&feed->lock);
    feed->closing = true;
    g_cond_broadcast(&feed->changed);
    g_mutex_unlock(&feed->lock);
    s3_client_interrupt(feed->client);
    g_thread_join(feed->thread);
    s3_client_free(feed->client);
    s3_events_clear(&feed->events);
    g_byte_array_unref(feed->line);
    g_cond_clear(&feed->changed);
    g_mutex_clear(&feed->lock);
    g_free(feed->reason);
    g_free(feed);
}

static struct feed_state state_of(struct feed *base)
{
    struct minio_feed *feed = (struct minio_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);

    if (feed->is_live)
        return (struct feed_state){"minio", .is_live = true};
    return (struct feed_state){
        "minio",
        .reason = text_printable(feed->reason ? feed->reason : "connecting to the listen stream")};
}

/* The store's first scan then begins after the stream has, and need not be made twice. */
static void await_first_attempt(struct minio_feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t until = g_get_monotonic_time() + OPENING_PATIENCE;

    while (!feed->is_live && !feed->reason && g_cond_wait_until(&feed->changed, &feed->lock, until))
        continue;
}

struct feed *minio_feed_open(const struct store_config *store, struct feed_listener listener)
{
    static const struct feed_calls calls = {.close = close_feed, .state = state_of};
    struct minio_feed *feed = g_new0(struct minio_feed, 1);

    feed->feed = (struct feed){&calls, listener};
    feed->events = s3_events_of(store->location, false, listener.counts);
    feed->client = s3_client_new(feed->events.folder.name, &store->access);
    feed->line = g_byte_array_new();
    g_mutex_init(&feed->lock);
    g_cond_init(&feed->changed);
    feed->thread = g_thread_new("feed", run, feed);
    await_first_attempt(feed);
    return &feed->feed;
}
