#include "controlplane/cluster/relay/courier.h"

#include "controlplane/base/log.h"
#include "controlplane/feed/s3_events.h"
#include "controlplane/nats/mailbox.h"

#define RETRY_PAUSE (250 * G_TIME_SPAN_MILLISECOND)
/* A member that was behind may have made a stream again. */
#define SWEEP_PAUSE (5 * G_TIME_SPAN_MINUTE)
#define SWEEP_RETRY_PAUSE (5 * G_TIME_SPAN_SECOND)

enum {
    POSTS_MAX = 1024, /* that wait, for one store */
};

struct post {
    GBytes *message;
    delivered_fn *done;
    void *context;
    bool is_understood;
};

/* What waits to be published for one store. */
struct parcel {
    uint64_t store;
    char *location; /* if there are posts */
    GArray *posts;
    GHashTable *doubted; /* keys */
};

struct relay_courier {
    struct relay_streams *streams;
    struct mailbox *mailbox;
    GThread *thread;
    _Atomic int64_t next_sweep;

    GMutex lock;
    GHashTable *parcels; /* by store */
};

static void parcel_free(void *context)
{
    struct parcel *parcel = context;

    g_free(parcel->location);
    g_array_unref(parcel->posts);
    g_hash_table_unref(parcel->doubted);
    g_free(parcel);
}

/* With the lock. */
static struct parcel *parcel_for(struct relay_courier *courier, uint64_t store)
{
    struct parcel *parcel = g_hash_table_lookup(courier->parcels, &store);

    if (parcel)
        return parcel;
    parcel = g_new(struct parcel, 1);
    *parcel = (struct parcel){store, NULL, g_array_new(false, false, sizeof(struct post)),
                              g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_hash_table_insert(courier->parcels, &parcel->store, parcel);
    return parcel;
}

static void add_doubts(struct relay_courier *courier, uint64_t store, const GPtrArray *keys)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&courier->lock);
    struct parcel *parcel = parcel_for(courier, store);

    for (guint i = 0; i < keys->len; i++)
        g_hash_table_add(parcel->doubted, g_strdup(keys->pdata[i]));
}

static void publish_posts(struct relay_courier *courier, const struct parcel *parcel)
{
    struct feed_counts counts = {0};
    struct s3_events events = s3_events_of(parcel->location, true, &counts);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < parcel->posts->len; i++) {
        struct post *post = &g_array_index(parcel->posts, struct post, i);
        struct bytes text = {g_bytes_get_data(post->message, NULL),
                             g_bytes_get_size(post->message)};

        post->is_understood = s3_events_read(&events, text, keys);
        g_bytes_unref(post->message);
    }
    s3_events_clear(&events);

    struct bulletin bulletin = {.flags = keys->len > 0 ? BULLETIN_POSTED : 0};

    bulletin_take_counts(&bulletin, &counts);

    bool is_durable =
        relay_stream_publish(courier->streams, parcel->store, &bulletin, NULL, keys, NULL);
    enum delivery_outcome outcome = is_durable ? DELIVERY_DURABLE : DELIVERY_TRY_AGAIN;

    for (guint i = 0; i < parcel->posts->len; i++) {
        const struct post *post = &g_array_index(parcel->posts, struct post, i);

        post->done(post->context, post->is_understood ? outcome : DELIVERY_MALFORMED);
    }
}

/* Returns how many are left. */
static guint publish_doubts(struct relay_courier *courier, const struct parcel *parcel)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    struct bulletin bulletin = {.flags = BULLETIN_DOUBTED};
    GHashTableIter doubted;

    g_hash_table_iter_init(&doubted, parcel->doubted);
    for (void *key; g_hash_table_iter_next(&doubted, &key, NULL);)
        g_ptr_array_add(keys, key);
    if (keys->len == 0 || !relay_streams_have(courier->streams, parcel->store) ||
        relay_stream_publish(courier->streams, parcel->store, &bulletin, NULL, keys, NULL))
        return 0;
    add_doubts(courier, parcel->store, keys);
    return keys->len;
}

static GHashTable *new_parcels(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, parcel_free);
}

/* Returns how many doubts are left. */
static guint make_round(struct relay_courier *courier)
{
    GHashTableIter round;
    guint left = 0;

    g_mutex_lock(&courier->lock);
    g_autoptr(GHashTable) parcels = courier->parcels;
    courier->parcels = new_parcels();
    g_mutex_unlock(&courier->lock);

    g_hash_table_iter_init(&round, parcels);
    for (struct parcel *parcel; g_hash_table_iter_next(&round, NULL, (void **)&parcel);) {
        if (parcel->posts->len > 0)
            publish_posts(courier, parcel);
        left += publish_doubts(courier, parcel);
    }
    return left;
}

static void sweep_if_due(struct relay_courier *courier)
{
    int64_t now = g_get_monotonic_time();

    if (now < courier->next_sweep)
        return;
    courier->next_sweep = now + SWEEP_PAUSE;
    if (!relay_streams_sweep(courier->streams))
        courier->next_sweep = now + SWEEP_RETRY_PAUSE;
}

static void *run(void *context)
{
    struct relay_courier *courier = context;
    guint left = 0;

    while (mailbox_rest(courier->mailbox,
                        left ? g_get_monotonic_time() + RETRY_PAUSE : courier->next_sweep)) {
        left = make_round(courier);
        sweep_if_due(courier);
    }
    left = make_round(courier);
    if (left > 0)
        log_warning("NATS could not be told of %u writes that may have landed late; run `spate "
                    "verify --repair` on the site's tasks",
                    left);
    return NULL;
}

struct relay_courier *relay_courier_new(struct relay_streams *streams)
{
    struct relay_courier *courier = g_new(struct relay_courier, 1);

    *courier = (struct relay_courier){streams, mailbox_new(), .next_sweep = INT64_MAX,
                                      .parcels = new_parcels()};
    g_mutex_init(&courier->lock);
    courier->thread = g_thread_new("relay courier", run, courier);
    return courier;
}

void relay_courier_free(struct relay_courier *courier)
{
    mailbox_shut(courier->mailbox);
    g_thread_join(courier->thread);
    mailbox_free(courier->mailbox);
    g_hash_table_unref(courier->parcels);
    g_mutex_clear(&courier->lock);
    g_free(courier);
}

void relay_courier_post(struct relay_courier *courier, const struct store_config *store,
                        GBytes *message, delivered_fn *done, void *context)
{
    g_mutex_lock(&courier->lock);

    struct parcel *parcel = parcel_for(courier, store->id);
    bool has_room = parcel->posts->len < POSTS_MAX;

    if (has_room) {
        struct post post = {g_bytes_ref(message), done, .context = context};

        parcel->location = parcel->location ?: g_strdup(store->location);
        g_array_append_val(parcel->posts, post);
    }
    g_mutex_unlock(&courier->lock);
    mailbox_nudge(courier->mailbox);
    if (!has_room)
        done(context, DELIVERY_TRY_AGAIN);
}

void relay_courier_doubt(struct relay_courier *courier, uint64_t store, GPtrArray *keys)
{
    add_doubts(courier, store, keys);
    g_ptr_array_unref(keys);
    mailbox_nudge(courier->mailbox);
}

void relay_courier_sweep(struct relay_courier *courier)
{
    courier->next_sweep = 0;
    mailbox_nudge(courier->mailbox);
}
