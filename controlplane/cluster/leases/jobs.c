#include "controlplane/cluster/leases/jobs.h"

#include "controlplane/base/codec.h"
#include "controlplane/cluster/leases/ledger.h"
#include "controlplane/cluster/leases/seat.h"
#include "controlplane/config/config.h"
#include "controlplane/nats/unsubscribe.h"

#include <inttypes.h>

enum {
    PULL_MS = 1000, /* a member that stalls can swallow a job for this long */
    WAIT_MS = 2000,
    TICKET_MAX = 512,
    JOB_BYTES_MAX = 3 * CODEC_NUMBER_MAX + TICKET_MAX + 1,
    JOBS_MAX = CONFIG_STORES_MAX * RANGES_MAX,
    PULLS_MAX = 65536,
};

static const char CONSUMER[] = "members";

struct jobs {
    const struct hub *hub;
    int64_t lease_ms;
    char *stream;
    char *subject;
    natsSubscription *inbox;
    natsConnection *subscribed_on;
    GHashTable *hand; /* a set of struct job, one for each range */
    int64_t pull_at_ms;
    int64_t progress_at_ms;
};

static guint hash_job(const void *job)
{
    return (guint)(((const struct job *)job)->store + ((const struct job *)job)->range);
}

static gboolean is_same_range(const void *a, const void *b)
{
    const struct job *one = a;
    const struct job *other = b;

    return one->store == other->store && one->range == other->range;
}

static void free_job(void *job)
{
    g_free(((struct job *)job)->ticket);
    g_free(job);
}

struct jobs *jobs_new(const struct hub *hub, int64_t lease_ms)
{
    struct jobs *jobs = g_new(struct jobs, 1);

    *jobs = (struct jobs){.hub = hub,
                          .lease_ms = lease_ms,
                          .stream = g_strdup_printf("SPATE_%s_RANGES", hub->token),
                          .subject = g_strdup_printf("spate.%s.ranges", hub->token),
                          .hand = g_hash_table_new_full(hash_job, is_same_range, free_job, NULL)};
    return jobs;
}

static natsConnection *connection(const struct jobs *jobs)
{
    return nats_link_connection(jobs->hub->link);
}

static void answer(const struct jobs *jobs, const struct job *job, const char *word)
{
    natsConnection_PublishString(connection(jobs), job->ticket, word);
}

static void answer_all(const struct jobs *jobs, const char *word)
{
    g_autoptr(GList) hand = jobs_in_hand(jobs);

    for (GList *each = hand; each; each = each->next)
        answer(jobs, each->data, word);
}

void jobs_forget(struct jobs *jobs)
{
    g_hash_table_remove_all(jobs->hand);
}

void jobs_free(struct jobs *jobs)
{
    nats_unsubscribe(jobs->inbox);
    answer_all(jobs, "-NAK");
    g_hash_table_unref(jobs->hand);
    g_free(jobs->subject);
    g_free(jobs->stream);
    g_free(jobs);
}

static char *inbox_of(const struct jobs *jobs, uint64_t member)
{
    return g_strdup_printf("spate.%s.hand.%016" PRIx64, jobs->hub->token, member);
}

static bool ensure_stream(const struct jobs *jobs, GError **error)
{
    jsStreamConfig config;

    jsStreamConfig_Init(&config);
    config.Name = jobs->stream;
    config.Subjects = (const char *[]){jobs->subject};
    config.SubjectsLen = 1;
    config.Retention = js_WorkQueuePolicy;
    config.MaxMsgs = JOBS_MAX;
    config.Duplicates = jobs->lease_ms * 1000000;
    return hub_ensure_stream(jobs->hub, &config, error);
}

static bool ensure_consumer(const struct jobs *jobs, GError **error)
{
    jsCtx *jetstream = nats_link_jetstream(jobs->hub->link);
    jsOptions options = {.Wait = WAIT_MS};
    jsConsumerInfo *info = NULL;
    jsConsumerConfig config;
    jsErrCode code = 0;
    natsStatus status =
        js_GetConsumerInfo(&info, jetstream, jobs->stream, CONSUMER, &options, &code);

    jsConsumerInfo_Destroy(info);
    if (status == NATS_NOT_FOUND) {
        jsConsumerConfig_Init(&config);
        config.Durable = CONSUMER;
        config.AckPolicy = js_AckExplicit;
        /* A dead member's jobs are in other hands by the time that its lease is over. */
        config.AckWait = jobs->lease_ms / 2 * 1000000;
        config.MaxAckPending = JOBS_MAX;
        config.MaxWaiting = PULLS_MAX;
        status = js_AddConsumer(NULL, jetstream, jobs->stream, &config, &options, &code);
    }
    return status == NATS_OK ||
           ledger_fail(error, "cannot open the site's work queue in NATS", status, code);
}

bool jobs_open(struct jobs *jobs, GError **error)
{
    g_autofree char *inbox = inbox_of(jobs, jobs->hub->member);
    natsStatus status = NATS_OK;

    if (jobs->subscribed_on != connection(jobs)) {
        g_clear_pointer(&jobs->inbox, nats_unsubscribe);
        jobs->subscribed_on = connection(jobs);
    }
    if (!jobs->inbox)
        status = natsConnection_SubscribeSync(&jobs->inbox, jobs->subscribed_on, inbox);
    if (status != NATS_OK)
        return ledger_fail(error, "cannot listen for jobs in NATS", status, 0);
    return ensure_stream(jobs, error) && ensure_consumer(jobs, error);
}

static int encode_job(uint8_t bytes[JOB_BYTES_MAX], const struct job *job)
{
    struct encoder out = encoder_over(bytes, JOB_BYTES_MAX);

    encode_number(&out, CLUSTER_FORMAT);
    encode_number(&out, job->store);
    encode_number(&out, job->range);
    encode_string(&out, job->ticket);
    return (int)encoded_length(&out);
}

bool jobs_add(struct jobs *jobs, uint64_t store, const struct range *range, GError **error)
{
    g_autofree char *id =
        g_strdup_printf("%" PRIx64 ".%" PRIx64 ".%" PRIx64, store, range->id, range->lease.epoch);
    uint8_t bytes[JOB_BYTES_MAX];
    int length = encode_job(bytes, &(struct job){.store = store, .range = range->id, .ticket = ""});
    jsErrCode code = 0;
    natsStatus status = js_Publish(NULL, nats_link_jetstream(jobs->hub->link), jobs->subject, bytes,
                                   length, &(jsPubOptions){.MaxWait = WAIT_MS, .MsgId = id}, &code);

    return status == NATS_OK ||
           ledger_fail(error, "cannot add to the site's work queue in NATS", status, code);
}

/* $JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.DELIVERIES.SEQUENCE... 0 if it is not of this queue. */
static uint64_t sequence_in(const struct jobs *jobs, const char *ticket)
{
    g_auto(GStrv) parts = g_strsplit(ticket, ".", 0);
    guint count = g_strv_length(parts);
    guint stream = count > 9 ? 4 : 2;

    if (strlen(ticket) > TICKET_MAX || !g_str_has_prefix(ticket, "$JS.ACK.") || count < 9 ||
        strpbrk(ticket, " \t\r\n") || !g_str_equal(parts[stream], jobs->stream))
        return 0;
    return g_ascii_strtoull(parts[stream + 3], NULL, 10);
}

static bool take_in(struct jobs *jobs, natsMsg *message)
{
    struct decoder in =
        decoder_over(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    uint64_t format = decode_number(&in);
    struct job job = {.store = decode_number(&in)};

    job.range = decode_number(&in);
    job.ticket = (char *)decode_string(&in, TICKET_MAX);
    if (natsMsg_GetReply(message) && *natsMsg_GetReply(message)) {
        job.ticket = (char *)natsMsg_GetReply(message);
        jobs->pull_at_ms = 0;
    }
    job.sequence = sequence_in(jobs, job.ticket);
    if (!job.sequence || format > CLUSTER_FORMAT)
        return false;
    if (in.failed) {
        answer(jobs, &job, "+ACK");
        return false;
    }

    const struct job *known = g_hash_table_lookup(jobs->hand, &job);

    /* Of two jobs for one range, every member keeps the later. */
    if (known && known->sequence != job.sequence)
        answer(jobs, known->sequence < job.sequence ? known : &job, "+ACK");
    if (known && known->sequence > job.sequence)
        return false;
    job.ticket = g_strdup(job.ticket);
    g_hash_table_add(jobs->hand, g_memdup2(&job, sizeof(job)));
    return true;
}

/* One at a time, so that JetStream deals the jobs round. The answer comes to the inbox. */
static void pull(const struct jobs *jobs)
{
    g_autofree char *inbox = inbox_of(jobs, jobs->hub->member);
    g_autofree char *subject =
        g_strdup_printf("$JS.API.CONSUMER.MSG.NEXT.%s.%s", jobs->stream, CONSUMER);
    g_autofree char *request = g_strdup_printf("{\"batch\":1,\"expires\":%ld}", PULL_MS * 1000000L);

    natsConnection_PublishRequestString(connection(jobs), subject, inbox, request);
}

bool jobs_tend(struct jobs *jobs)
{
    int64_t now = seat_clock_ms();
    bool has_come = false;

    if (!jobs->inbox)
        return false;
    for (natsMsg *message; (message = ledger_next_message(jobs->inbox, 0));) {
        has_come |= take_in(jobs, message);
        natsMsg_Destroy(message);
    }
    if (now >= jobs->pull_at_ms) {
        jobs->pull_at_ms = now + PULL_MS;
        pull(jobs);
    }
    if (now >= jobs->progress_at_ms) {
        jobs->progress_at_ms = now + jobs->lease_ms / 6;
        answer_all(jobs, "+WPI");
    }
    return has_come;
}

bool jobs_have(const struct jobs *jobs, uint64_t store, uint64_t range)
{
    return g_hash_table_contains(jobs->hand, &(struct job){.store = store, .range = range});
}

GList *jobs_in_hand(const struct jobs *jobs)
{
    return g_hash_table_get_keys(jobs->hand);
}

void jobs_finish(struct jobs *jobs, struct job *job)
{
    answer(jobs, job, "+ACK");
    g_hash_table_remove(jobs->hand, job);
}

void jobs_pass(struct jobs *jobs, struct job *job, uint64_t member)
{
    g_autofree char *inbox = inbox_of(jobs, member);
    uint8_t bytes[JOB_BYTES_MAX];

    natsConnection_Publish(connection(jobs), inbox, bytes, encode_job(bytes, job));
    g_hash_table_remove(jobs->hand, job);
}
