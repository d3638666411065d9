#include "controlplane/feed/nats_consumer.h"

#include "controlplane/base/error.h"

#include <inttypes.h>
#include <string.h>

#define MADE_AT "Made by Spate at "
#define REDELIVERY_NS (5 * G_TIME_SPAN_SECOND * 1000)
/* The server then removes the consumer of a store that has gone. */
#define ABANDONED_NS (30 * G_TIME_SPAN_DAY * 1000)

enum {
    /* The server goes through them all again and again, so more would slow it down. */
    UNACKNOWLEDGED_MAX = 16384
};

char *nats_consumer_default_name(uint64_t store, const char *subject)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, subject ?: "", -1);

    return g_strdup_printf("spate-%016" PRIx64 "-%.8s", store, digest);
}

static bool fail(const char *deed, const struct nats_address *address, natsStatus status,
                 jsErrCode code, GError **error)
{
    g_autofree char *why = nats_explain(status, code);

    if (code == JSStreamNotFoundErr)
        return error_set(error, "NATS has no stream %s; make it, or correct the URL",
                         address->stream);
    return error_set(error, "cannot %s NATS stream %s: %s", deed, address->stream, why);
}

static bool check_led(const jsClusterInfo *cluster, const struct nats_address *address,
                      GError **error)
{
    return nats_has_leader(cluster) ||
           error_set(error, "NATS stream %s or its consumer has no leader; bring up more servers",
                     address->stream);
}

static jsStreamInfo *find_stream(jsCtx *jetstream, const struct nats_address *address,
                                 GError **error)
{
    g_autoptr(jsStreamInfo) stream = NULL;
    jsErrCode code = 0;
    natsStatus status = js_GetStreamInfo(&stream, jetstream, address->stream, NULL, &code);

    if (status != NATS_OK || !stream->Config) {
        fail("read", address, status, code, error);
        return NULL;
    }
    return check_led(stream->Cluster, address, error) ? g_steal_pointer(&stream) : NULL;
}

static jsConsumerInfo *make_consumer(jsCtx *jetstream, const struct nats_address *address,
                                     GError **error)
{
    g_autoptr(jsStreamInfo) stream = find_stream(jetstream, address, error);
    g_autofree char *description = g_strdup_printf(MADE_AT "%" PRId64, g_get_real_time() * 1000);
    jsConsumerInfo *consumer = NULL;
    jsConsumerConfig config;
    jsErrCode code = 0;

    if (!stream)
        return NULL;
    jsConsumerConfig_Init(&config);
    config.Durable = address->consumer;
    config.Description = description;
    config.FilterSubject = address->subject;
    /* A scan covers the past. A work queue allows no consumer to pass over it. */
    config.DeliverPolicy =
        stream->Config->Retention == js_WorkQueuePolicy ? js_DeliverAll : js_DeliverNew;
    /* Acknowledging many at once would cover those that were lost on the way. */
    config.AckPolicy = js_AckExplicit;
    config.AckWait = REDELIVERY_NS;
    config.MaxAckPending = UNACKNOWLEDGED_MAX;
    config.InactiveThreshold = ABANDONED_NS;

    natsStatus status = js_AddConsumer(&consumer, jetstream, address->stream, &config, NULL, &code);
    if (status != NATS_OK)
        fail("make a consumer of", address, status, code, error);
    return consumer;
}

static const char *flaw_of(const jsConsumerConfig *config, const struct nats_address *address)
{
    if (!config || (config->DeliverSubject && *config->DeliverSubject))
        return "is no pull consumer";
    if (config->AckPolicy != js_AckExplicit)
        return "does not take explicit acknowledgements";
    if (config->HeadersOnly)
        return "delivers only headers";
    if (config->MaxDeliver > 0)
        return "limits how often a message is delivered";
    if (address->subject && g_strcmp0(config->FilterSubject, address->subject) != 0)
        return "filters by another subject than the URL's";
    return NULL;
}

static jsConsumerInfo *find_consumer(jsCtx *jetstream, const struct nats_address *address,
                                     bool *is_new, GError **error)
{
    jsConsumerInfo *consumer = NULL;
    jsErrCode code = 0;
    natsStatus status =
        js_GetConsumerInfo(&consumer, jetstream, address->stream, address->consumer, NULL, &code);

    if (code == JSConsumerNotFoundErr) {
        *is_new = true;
        return make_consumer(jetstream, address, error);
    }
    if (status != NATS_OK)
        fail("read", address, status, code, error);
    return consumer;
}

/* The server's own time for it can change when a whole cluster restarts. */
static int64_t time_made(const jsConsumerInfo *consumer)
{
    const char *description = consumer->Config->Description ?: "";

    return g_str_has_prefix(description, MADE_AT)
               ? g_ascii_strtoll(description + strlen(MADE_AT), NULL, 10)
               : consumer->Created;
}

jsConsumerInfo *nats_consumer_survey(jsCtx *jetstream, const struct nats_address *address,
                                     struct nats_survey *survey, GError **error)
{
    g_autoptr(jsConsumerInfo) consumer =
        find_consumer(jetstream, address, &survey->is_consumer_new, error);

    if (!consumer || !check_led(consumer->Cluster, address, error))
        return NULL;

    const char *flaw = flaw_of(consumer->Config, address);
    if (flaw) {
        error_set(error, "NATS consumer %s %s; delete it, or give another name as consumer=",
                  address->consumer, flaw);
        return NULL;
    }

    g_autoptr(jsStreamInfo) stream = find_stream(jetstream, address, error);
    if (!stream)
        return NULL;
    survey->consumer_made = time_made(consumer);
    survey->takes_all_subjects = !*(consumer->Config->FilterSubject ?: "");
    survey->is_drained = consumer->NumPending == 0 && consumer->NumAckPending == 0;
    survey->acknowledged =
        consumer->NumAckPending == 0 ? consumer->Delivered.Stream : consumer->AckFloor.Stream;
    survey->first = stream->State.FirstSeq;
    survey->last = stream->State.LastSeq;
    survey->drops_acknowledged = stream->Config->Retention != js_LimitsPolicy;
    return g_steal_pointer(&consumer);
}
