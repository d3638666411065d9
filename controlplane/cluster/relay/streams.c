#include "controlplane/cluster/relay/streams.h"

#include "controlplane/base/error.h"

#include <inttypes.h>
#include <string.h>

#define ID "%016" PRIx64
#define UNREAD_LIFE_NS (10 * G_TIME_SPAN_SECOND * 1000)

enum {
    /* By bytes and not by age, so that the last position stays however long nothing happens. */
    STREAM_BYTES = 256 << 20,
    MESSAGE_KEY_BYTES = 256 << 10,
};

struct relay_streams {
    const struct hub *hub;
    GMutex lock;
    GHashTable *sources; /* ids */
    uint64_t revision;
};

/* A stream's description. */
struct label {
    uint64_t identity;
    uint64_t revision; /* of a configuration that has the source */
};

struct relay_streams *relay_streams_new(const struct hub *hub)
{
    struct relay_streams *streams = g_new(struct relay_streams, 1);

    *streams = (struct relay_streams){hub, .sources = g_hash_table_new(NULL, NULL)};
    g_mutex_init(&streams->lock);
    return streams;
}

void relay_streams_free(struct relay_streams *streams)
{
    g_hash_table_unref(streams->sources);
    g_mutex_clear(&streams->lock);
    g_free(streams);
}

void relay_streams_apply(struct relay_streams *streams, const struct config *config,
                         uint64_t revision)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&streams->lock);

    g_hash_table_remove_all(streams->sources);
    for (guint i = 0; i < config->stores->len; i++) {
        const struct store_config *store = config->stores->pdata[i];

        if (!config_is_replica(store))
            g_hash_table_add(streams->sources, GSIZE_TO_POINTER(store->id));
    }
    streams->revision = revision;
}

static bool has_source(struct relay_streams *streams, uint64_t store, uint64_t *revision)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&streams->lock);

    *revision = streams->revision;
    return g_hash_table_contains(streams->sources, GSIZE_TO_POINTER(store));
}

bool relay_streams_have(struct relay_streams *streams, uint64_t store)
{
    uint64_t revision;

    return has_source(streams, store, &revision);
}

struct nats_link *relay_streams_link(const struct relay_streams *streams)
{
    return streams->hub->link;
}

static char *name_of(const struct relay_streams *streams, uint64_t store)
{
    return g_strdup_printf("SPATE_%s_FEED_" ID, streams->hub->token, store);
}

static char *subject_of(const struct relay_streams *streams, uint64_t store, const char *last)
{
    return g_strdup_printf("spate.%s.feed." ID ".%s", streams->hub->token, store, last);
}

uint64_t relay_feed_digest(const struct store_config *store)
{
    g_autofree char *text =
        g_strdup_printf("%d %s %s", store->feed, store->feed_url ?: "", store->location);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    digest[2 * sizeof(uint64_t)] = 0;
    return g_ascii_strtoull(digest, NULL, 16) | 1;
}

char *relay_leader_subject(const struct relay_streams *streams, const struct store_config *store)
{
    return g_strdup_printf("spate.%s.leader." ID "." ID, streams->hub->token, store->id,
                           relay_feed_digest(store));
}

static struct label label_of(const jsStreamInfo *stream)
{
    const char *text = stream->Config ? stream->Config->Description : NULL;
    char *rest;
    uint64_t identity = g_ascii_strtoull(text ?: "", &rest, 16);

    return (struct label){identity, g_ascii_strtoull(rest, NULL, 10)};
}

static jsCtx *jetstream_of(const struct relay_streams *streams, GError **error)
{
    return nats_link_jetstream_if_up(streams->hub->link, error);
}

static bool fail(natsStatus status, jsErrCode code, GError **error)
{
    g_autofree char *why = nats_explain(status, code);

    return error_set(error, "cannot use the cluster's stream of events in NATS: %s", why);
}

static bool ensure(struct relay_streams *streams, uint64_t store, GError **error)
{
    uint64_t revision;

    if (!has_source(streams, store, &revision))
        return error_set(error, "the store is not a source in the site's configuration");

    g_autofree char *name = name_of(streams, store);
    g_autofree char *subjects = subject_of(streams, store, "*");
    g_autofree char *label = g_strdup_printf(ID " %" PRIu64, relay_random(), revision);
    jsStreamConfig config;

    jsStreamConfig_Init(&config);
    config.Name = name;
    config.Description = label;
    config.Subjects = (const char *[]){subjects};
    config.SubjectsLen = 1;
    config.MaxBytes = STREAM_BYTES;
    return hub_ensure_stream(streams->hub, &config, error);
}

bool relay_stream_measure(struct relay_streams *streams, uint64_t store,
                          struct relay_extent *extent, GError **error)
{
    g_autofree char *name = name_of(streams, store);
    g_autoptr(jsStreamInfo) stream = NULL;
    jsErrCode code = 0;

    if (!ensure(streams, store, error))
        return false;

    natsStatus status =
        js_GetStreamInfo(&stream, nats_link_jetstream(streams->hub->link), name, NULL, &code);
    if (status == NATS_OK && !nats_has_leader(stream->Cluster))
        status = NATS_NO_RESPONDERS;
    if (status != NATS_OK)
        return fail(status, code, error);
    *extent = (struct relay_extent){label_of(stream).identity, MAX(stream->State.FirstSeq, 1),
                                    stream->State.LastSeq + 1};
    return true;
}

jsConsumerInfo *relay_stream_read_from(struct relay_streams *streams, uint64_t store,
                                       uint64_t sequence, GError **error)
{
    g_autofree char *name = name_of(streams, store);
    jsCtx *jetstream = jetstream_of(streams, error);
    jsConsumerInfo *consumer = NULL;
    jsConsumerConfig config;
    jsErrCode code = 0;

    if (!jetstream)
        return NULL;
    jsConsumerConfig_Init(&config);
    config.DeliverPolicy = js_DeliverByStartSequence;
    config.OptStartSeq = sequence;
    config.AckPolicy = js_AckNone;
    config.InactiveThreshold = UNREAD_LIFE_NS;
    config.Replicas = 1;
    config.MemoryStorage = true;

    natsStatus status = js_AddConsumer(&consumer, jetstream, name, &config, NULL, &code);
    if (status != NATS_OK)
        fail(status, code, error);
    return consumer;
}

bool relay_stream_time_of(struct relay_streams *streams, uint64_t store, uint64_t sequence,
                          int64_t *time, GError **error)
{
    g_autofree char *name = name_of(streams, store);
    jsCtx *jetstream = jetstream_of(streams, error);
    natsMsg *message = NULL;
    jsErrCode code = 0;

    if (!jetstream)
        return false;

    natsStatus status = hub_check_filled(streams->hub, name, &code);

    if (status == NATS_OK)
        status = js_GetMsg(&message, jetstream, name, sequence, NULL, &code);
    *time = message ? natsMsg_GetTime(message) : 0;
    natsMsg_Destroy(message);
    return status == NATS_OK || status == NATS_NOT_FOUND || fail(status, code, error);
}

bool relay_stream_find_last(struct relay_streams *streams, const struct store_config *store,
                            struct relay_last *last, GError **error)
{
    g_autofree char *name = name_of(streams, store->id);
    g_autofree char *subject = subject_of(streams, store->id, "led");
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    struct bulletin bulletin = {0};
    natsMsg *message = NULL;
    jsErrCode code = 0;

    *last = (struct relay_last){0};
    if (!ensure(streams, store->id, error))
        return false;

    natsStatus status = hub_read_last(streams->hub, name, subject, &message, &code);
    if (status != NATS_OK)
        return status == NATS_NOT_FOUND || fail(status, code, error);

    enum relay_reading reading = bulletin_decode(nats_bytes(message), &bulletin, keys);

    last->sequence = natsMsg_GetSequence(message);
    natsMsg_Destroy(message);
    if (bulletin.feed == relay_feed_digest(store))
        last->position = bulletin.position;
    else
        g_bytes_unref(bulletin.position);
    return reading != RELAY_NEWER || error_set(error, RELAY_ABOUT_NEWER);
}

static uint64_t send_bulletin(struct relay_streams *streams, uint64_t store, bool is_led,
                              GBytes *message, GError **error)
{
    g_autofree char *subject = subject_of(streams, store, is_led ? "led" : "aside");
    jsCtx *jetstream = jetstream_of(streams, error);
    const void *data = g_bytes_get_data(message, NULL);
    int length = (int)g_bytes_get_size(message);
    jsPubAck *receipt = NULL;
    jsErrCode code = 0;

    if (!jetstream)
        return 0;

    natsStatus status = js_Publish(&receipt, jetstream, subject, data, length, NULL, &code);
    if (status == NATS_NO_RESPONDERS) {
        if (!ensure(streams, store, error))
            return 0;
        status = js_Publish(&receipt, jetstream, subject, data, length, NULL, &code);
    }
    if (status != NATS_OK)
        return fail(status, code, error);

    uint64_t sequence = receipt->Sequence;

    jsPubAck_Destroy(receipt);
    return sequence;
}

static guint count_fitting(const GPtrArray *keys, guint first, size_t room)
{
    guint end = first;

    for (size_t bytes = 0; keys && end < keys->len && bytes < room; end++)
        bytes += strlen(keys->pdata[end]) + 1;
    return end - first;
}

uint64_t relay_stream_publish(struct relay_streams *streams, uint64_t store,
                              const struct bulletin *bulletin, GBytes *earlier,
                              const GPtrArray *keys, GError **error)
{
    if (!jetstream_of(streams, error))
        return 0;

    int64_t payload = natsConnection_GetMaxPayload(nats_link_connection(streams->hub->link));
    size_t room = (size_t)CLAMP(payload / 2, 1, MESSAGE_KEY_BYTES);
    struct bulletin part = {bulletin->flags & ~(BULLETIN_GAP | BULLETIN_OVERFLOW),
                            .feed = bulletin->feed, .position = earlier};

    for (guint first = 0, count;; first += count) {
        count = count_fitting(keys, first, room);

        bool is_last = !keys || first + count == keys->len;
        g_autoptr(GBytes) message = bulletin_encode(is_last ? bulletin : &part, keys, first, count);

        uint64_t sequence = send_bulletin(streams, store, bulletin->feed != 0, message, error);

        if (!sequence || is_last)
            return sequence;
    }
}

/* A stream from a later revision is of a source that this member has yet to hear of. */
static bool has_gone(struct relay_streams *streams, const jsStreamInfo *stream)
{
    const char *given = stream->Config && stream->Config->Name ? stream->Config->Name : "";
    const char *number = strrchr(given, '_');
    uint64_t store = number ? g_ascii_strtoull(number + 1, NULL, 16) : 0;
    g_autofree char *name = name_of(streams, store);
    uint64_t revision;

    return strcmp(name, given) == 0 && !has_source(streams, store, &revision) &&
           label_of(stream).revision < revision;
}

bool relay_streams_sweep(struct relay_streams *streams)
{
    g_autofree char *subjects = g_strdup_printf("spate.%s.feed.*.*", streams->hub->token);
    jsCtx *jetstream = jetstream_of(streams, NULL);
    jsStreamInfoList *list = NULL;
    jsOptions options;

    if (!jetstream)
        return false;
    jsOptions_Init(&options);
    options.Stream.Info.SubjectsFilter = subjects;

    natsStatus status = js_Streams(&list, jetstream, &options, NULL);
    for (int i = 0; status == NATS_OK && i < list->Count; i++)
        if (has_gone(streams, list->List[i]))
            status = js_DeleteStream(jetstream, list->List[i]->Config->Name, NULL, NULL);
    jsStreamInfoList_Destroy(list);
    return status == NATS_OK || (status == NATS_NOT_FOUND && !list);
}
