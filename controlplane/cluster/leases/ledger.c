#include "controlplane/cluster/leases/ledger.h"

#include "controlplane/base/codec.h"
#include "controlplane/base/error.h"

#include <inttypes.h>

enum {
    WAIT_MS = 2000,
    NEWS_BYTES_MAX = 64 * 1024 * 1024,
    NEWS_MAX = 65536,
};

static const int64_t TRACE_NS = 24L * 3600 * 1000000000;
static const char *const KINDS[] = {[LEDGER_MEMBER] = "member", [LEDGER_RANGES] = "ranges"};

/*
 * The bucket is reached as the stream that it is. The library's own calls may read from a follower,
 * and do not tell a lost race from other failures.
 */
static char *stream_name(const struct hub *hub)
{
    return g_strdup_printf("KV_SPATE_%s_LEASES", hub->token);
}

static char *subject_of(const struct hub *hub, struct ledger_key key)
{
    return g_strdup_printf("$KV.SPATE_%s_LEASES.%s.%016" PRIx64, hub->token, KINDS[key.kind],
                           key.id);
}

static char *news_subject(const struct hub *hub)
{
    return g_strdup_printf("spate.%s.ledger", hub->token);
}

char *ledger_describe(const struct hub *hub, struct ledger_key key)
{
    return g_strdup_printf("the key %s.%016" PRIx64 " of the NATS bucket SPATE_%s_LEASES",
                           KINDS[key.kind], key.id, hub->token);
}

bool ledger_fail(GError **error, const char *what, natsStatus status, jsErrCode code)
{
    g_autofree char *why = nats_explain(status, code);

    return error_set(error, "%s: %s", what, why);
}

void ledger_entry_clear(struct ledger_entry *entry)
{
    g_clear_pointer(&entry->value, g_bytes_unref);
}

bool ledger_ensure(const struct hub *hub, GError **error)
{
    g_autofree char *name = g_strdup_printf("SPATE_%s_LEASES", hub->token);
    kvConfig config;

    kvConfig_Init(&config);
    config.Bucket = name;
    config.History = 1;

    kvStore *bucket = hub_ensure_bucket(hub, &config, error);
    bool is_there = bucket != NULL;

    kvStore_Destroy(bucket);
    return is_there;
}

bool ledger_read(const struct hub *hub, struct ledger_key key, struct ledger_entry *entry,
                 GError **error)
{
    g_autofree char *stream = stream_name(hub);
    g_autofree char *subject = subject_of(hub, key);
    natsMsg *message = NULL;
    jsErrCode code = 0;
    natsStatus status = hub_read_last(hub, stream, subject, &message, &code);

    *entry = (struct ledger_entry){.key = key};
    if (code == JSNoMessageFoundErr)
        return true;
    if (status != NATS_OK)
        return ledger_fail(error, "cannot read the site's leases from NATS", status, code);
    entry->revision = natsMsg_GetSequence(message);
    entry->time_ns = natsMsg_GetTime(message);
    if (natsMsg_GetDataLength(message) > 0)
        entry->value =
            g_bytes_new(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    natsMsg_Destroy(message);
    return true;
}

static void add_key(GArray *keys, const char *subject)
{
    g_auto(GStrv) parts = g_strsplit(subject, ".", 0);
    struct ledger_key key;

    if (g_strv_length(parts) != 4 ||
        !g_ascii_string_to_unsigned(parts[3], 16, 0, UINT64_MAX, &key.id, NULL))
        return;
    for (key.kind = 0; key.kind < G_N_ELEMENTS(KINDS); key.kind++)
        if (g_str_equal(parts[2], KINDS[key.kind]))
            g_array_append_val(keys, key);
}

GArray *ledger_list(const struct hub *hub, GError **error)
{
    g_autofree char *stream = stream_name(hub);
    jsOptions options = {.Wait = WAIT_MS, .Stream.Info.SubjectsFilter = ">"};
    jsStreamInfo *info = NULL;
    jsErrCode code = 0;
    natsStatus status = hub_check_filled(hub, stream, &code);

    if (status == NATS_OK)
        status = js_GetStreamInfo(&info, nats_link_jetstream(hub->link), stream, &options, &code);
    if (status != NATS_OK) {
        ledger_fail(error, "cannot list the site's leases in NATS", status, code);
        return NULL;
    }

    GArray *keys = g_array_new(false, false, sizeof(struct ledger_key));

    for (int i = 0; info->State.Subjects && i < info->State.Subjects->Count; i++)
        add_key(keys, info->State.Subjects->List[i].Subject);
    jsStreamInfo_Destroy(info);
    return keys;
}

static void announce(const struct hub *hub, struct ledger_key key, uint64_t revision,
                     const void *value, size_t length)
{
    g_autofree char *subject = news_subject(hub);
    size_t size = 4 * (size_t)CODEC_NUMBER_MAX + length;
    uint8_t *news = g_malloc(size);
    struct encoder out = encoder_over(news, size);

    encode_number(&out, CLUSTER_FORMAT);
    encode_number(&out, key.kind);
    encode_number(&out, key.id);
    encode_number(&out, revision);
    encode_raw(&out, value, length);
    natsConnection_Publish(nats_link_connection(hub->link), subject, news,
                           (int)encoded_length(&out));
    g_free(news);
}

enum ledger_outcome ledger_swap(const struct hub *hub, struct ledger_key key, GBytes *value,
                                uint64_t *revision, GError **error)
{
    g_autofree char *subject = subject_of(hub, key);
    size_t length = 0;
    const void *data = value ? g_bytes_get_data(value, &length) : "";
    jsPubOptions options = {
        .MaxWait = WAIT_MS, .ExpectLastSubjectSeq = *revision, .ExpectNoMessage = *revision == 0};
    jsPubAck *ack = NULL;
    jsErrCode code = 0;
    natsStatus status = js_Publish(&ack, nats_link_jetstream(hub->link), subject, data, (int)length,
                                   &options, &code);

    if (code == JSStreamWrongLastSequenceErr)
        return LEDGER_OUTDATED;
    if (status != NATS_OK) {
        ledger_fail(error, "cannot write the site's leases to NATS", status, code);
        return LEDGER_FAILED;
    }
    *revision = ack->Sequence;
    jsPubAck_Destroy(ack);
    announce(hub, key, *revision, data, length);
    return LEDGER_WRITTEN;
}

void ledger_sweep(const struct hub *hub, const struct ledger_entry *entry)
{
    if (entry->value || !entry->time_ns || g_get_real_time() * 1000 - entry->time_ns < TRACE_NS)
        return;

    g_autofree char *stream = stream_name(hub);
    g_autofree char *subject = subject_of(hub, entry->key);
    jsOptions options = {.Wait = WAIT_MS,
                         .Stream.Purge = {.Subject = subject, .Sequence = entry->revision + 1}};

    js_PurgeStream(nats_link_jetstream(hub->link), stream, &options, NULL);
}

natsSubscription *ledger_subscribe(const struct hub *hub, GError **error)
{
    g_autofree char *subject = news_subject(hub);
    natsSubscription *news = NULL;
    natsStatus status =
        natsConnection_SubscribeSync(&news, nats_link_connection(hub->link), subject);

    if (status != NATS_OK) {
        ledger_fail(error, "cannot follow the site's leases in NATS", status, 0);
        return NULL;
    }
    natsSubscription_SetPendingLimits(news, NEWS_MAX, NEWS_BYTES_MAX);
    return news;
}

natsMsg *ledger_next_message(natsSubscription *subscription, int64_t wait_ms)
{
    natsMsg *message = NULL;
    natsStatus status = natsSubscription_NextMsg(&message, subscription, wait_ms);

    /* A subscription that fails at once must not make its caller spin. */
    if (status != NATS_OK && status != NATS_TIMEOUT)
        g_usleep((gulong)wait_ms * 1000);
    return status == NATS_OK ? message : NULL;
}

bool ledger_next_news(natsSubscription *news, int64_t wait_ms, struct ledger_entry *entry)
{
    natsMsg *message = ledger_next_message(news, wait_ms);

    if (!message)
        return false;

    struct decoder in =
        decoder_over(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    bool is_known = decode_number(&in) == CLUSTER_FORMAT;

    *entry = (struct ledger_entry){0};
    entry->key.kind = (enum ledger_kind)decode_at_most(&in, LEDGER_RANGES);
    entry->key.id = decode_number(&in);
    entry->revision = decode_number(&in);
    is_known = is_known && !in.failed;
    if (is_known && decoder_has_more(&in))
        entry->value = g_bytes_new(in.at, decoder_left(&in));
    natsMsg_Destroy(message);
    return is_known;
}
