/*
 * The bucket is used as the stream that it is. kvStore_Get() may be answered by a replica that is
 * behind, and kvStore_Update() does not tell a lost race from other failures.
 */
#include "controlplane/cluster/shared/bucket.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"

#include <string.h>

#define BUCKET "SPATE_%s_CONFIG"

enum {
    ANSWER_MS = 2000,
    SEEDING_TRIES = 3,
};

char *shared_bucket_news_subject(const struct hub *hub)
{
    return g_strdup_printf("spate.%s.config", hub->token);
}

static char *subject_of_key(const struct hub *hub)
{
    return g_strdup_printf("$KV." BUCKET ".config", hub->token);
}

static bool fail(const char *verb, natsStatus status, jsErrCode code, GError **error)
{
    g_autofree char *cause = nats_explain(status, code);

    error_set(error, "cannot %s the configuration in NATS: %s", verb, cause);
    return error_mark_outage(error);
}

static bool make_bucket(const struct hub *hub, GError **error)
{
    g_autofree char *name = g_strdup_printf(BUCKET, hub->token);
    kvConfig config;

    kvConfig_Init(&config);
    config.Bucket = name;
    config.History = 1;

    kvStore *bucket = hub_ensure_bucket(hub, &config, error);
    if (!bucket)
        return error_mark_outage(error);
    kvStore_Destroy(bucket);
    return true;
}

/* `*message` stays NULL if the key was never written. */
static bool fetch(const struct hub *hub, natsMsg **message, GError **error)
{
    g_autofree char *stream = g_strdup_printf("KV_" BUCKET, hub->token);
    g_autofree char *subject = subject_of_key(hub);
    jsErrCode code = 0;
    natsStatus status = hub_read_last(hub, stream, subject, message, &code);

    if (code == JSStreamNotFoundErr)
        return make_bucket(hub, error);
    return status == NATS_OK || code == JSNoMessageFoundErr || fail("read", status, code, error);
}

enum swap_outcome shared_bucket_swap(const struct hub *hub, uint64_t sequence,
                                     const struct shared_record *record, GError **error)
{
    g_autofree char *subject = subject_of_key(hub);
    g_autofree char *news = shared_bucket_news_subject(hub);
    jsPubOptions options = {
        .MaxWait = ANSWER_MS,
        .ExpectLastSubjectSeq = sequence,
        .ExpectNoMessage = sequence == 0,
    };
    jsPubAck *ack = NULL;
    jsErrCode code = 0;
    natsStatus status = js_Publish(&ack, nats_link_jetstream(hub->link), subject, record->text,
                                   (int)strlen(record->text), &options, &code);

    if (status == NATS_OK) {
        jsPubAck_Destroy(ack);
        natsConnection_PublishString(nats_link_connection(hub->link), news, "");
        return SWAP_DONE;
    }
    if (code == JSStreamWrongLastSequenceErr)
        return SWAP_OVERTAKEN;
    fail("write", status, code, error);
    return code || status == NATS_MAX_PAYLOAD || status == NATS_NO_RESPONDERS ? SWAP_REFUSED
                                                                              : SWAP_UNKNOWN;
}

static struct shared_record *parse(const struct hub *hub, natsMsg *message,
                                   struct shared_record *own, GError **error)
{
    const char *text = natsMsg_GetData(message);
    size_t length = (size_t)natsMsg_GetDataLength(message);
    g_autoptr(GError) cause = NULL;
    bool is_newer;

    if (length == strlen(own->text) && memcmp(text, own->text, length) == 0)
        return shared_record_ref(own);

    g_autoptr(owned_record) record =
        shared_record_parse(text, length, hub->site, &is_newer, &cause);
    if (record && strcmp(record->text, own->text) == 0)
        return shared_record_ref(own);
    if (record)
        return g_steal_pointer(&record);
    if (is_newer) {
        error_set(error, "the configuration of site %s in NATS %s", hub->site, cause->message);
        return NULL;
    }
    error_set(error,
              "the configuration in NATS %s; delete the key \"config\" in the bucket " BUCKET
              ", and the members put theirs back",
              cause->message, hub->token);
    error_mark_outage(error);
    return NULL;
}

/* `*record` stays NULL if there is none. A key that was deleted has an empty message. */
static bool read_record(const struct hub *hub, struct shared_record *own,
                        struct shared_record **record, uint64_t *sequence, GError **error)
{
    natsMsg *message = NULL;
    bool is_read = fetch(hub, &message, error);

    *sequence = message ? natsMsg_GetSequence(message) : 0;
    if (message && natsMsg_GetDataLength(message) > 0) {
        *record = parse(hub, message, own, error);
        is_read = *record != NULL;
    }
    natsMsg_Destroy(message);
    return is_read;
}

static bool seed(const struct hub *hub, uint64_t sequence, const struct shared_record *own,
                 GError **error)
{
    enum swap_outcome outcome = shared_bucket_swap(hub, sequence, own, error);

    if (outcome == SWAP_DONE)
        log_info("put this home's configuration into NATS, which had %s",
                 sequence ? "no newer one" : "none");
    return outcome == SWAP_DONE || outcome == SWAP_OVERTAKEN;
}

struct shared_record *shared_bucket_reconcile(const struct hub *hub, struct shared_record *own,
                                              uint64_t *sequence, GError **error)
{
    for (unsigned tries = 0; tries < SEEDING_TRIES; tries++) {
        g_autoptr(owned_record) shared = NULL;

        if (!read_record(hub, own, &shared, sequence, error))
            return NULL;

        enum precedence precedence = shared ? shared_record_compare(own, shared) : OWN_STANDS;
        if (precedence == SHARED_STANDS)
            return g_steal_pointer(&shared);
        if (precedence == NEITHER_STANDS) {
            error_set(error,
                      "site %s has another configuration in NATS than this home, and neither comes "
                      "from the other; to join that site, start from an empty home",
                      hub->site);
            return NULL;
        }
        if (!seed(hub, *sequence, own, error))
            return NULL;
    }
    error_set(error, "other members keep replacing the configuration in NATS; try again");
    error_mark_outage(error);
    return NULL;
}
