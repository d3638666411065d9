#include "controlplane/nats/pull.h"

#include "controlplane/base/text.h"
#include "controlplane/nats/connection.h"

#include <inttypes.h>
#include <string.h>

/* The server tells when a request has expired, which serves as its sign of life. */
#define EXPIRY G_TIME_SPAN_SECOND
#define EXPIRY_SLACK (100 * G_TIME_SPAN_MILLISECOND)
#define SILENCE_MAX (3 * G_TIME_SPAN_SECOND)

static void check(struct pull *pull, natsStatus status)
{
    if (status != NATS_OK && !pull->failure)
        pull->failure = nats_explain(status, 0);
}

void pull_begin(struct pull *pull, struct mailbox *mailbox, natsConnection *connection,
                const jsConsumerInfo *consumer, struct pull_limits limits)
{
    const jsConsumerConfig *config = consumer->Config;
    g_autofree char *unique = g_uuid_string_random();

    if (config->MaxRequestBatch > 0)
        limits.messages = MIN(limits.messages, config->MaxRequestBatch);
    if (config->MaxRequestMaxBytes > 0)
        limits.bytes = MIN(limits.bytes, config->MaxRequestMaxBytes);
    *pull = (struct pull){
        mailbox,
        connection,
        limits,
        g_strdup_printf("$JS.API.CONSUMER.MSG.NEXT.%s.%s", consumer->Stream, consumer->Name),
        g_strconcat("_INBOX.", unique, NULL),
        .serial = consumer->Delivered.Consumer,
    };

    g_autofree char *subjects = g_strconcat(pull->inbox, ".>", NULL);
    check(pull, mailbox_subscribe(mailbox, connection, subjects));
}

static void ask_for_more(struct pull *pull)
{
    g_autofree char *request =
        g_strdup_printf("{\"batch\":%" PRId64 ",\"max_bytes\":%" PRId64 ",\"expires\":%" PRId64 "}",
                        pull->limits.messages, pull->limits.bytes, EXPIRY * 1000);

    g_free(pull->latest);
    pull->latest = g_strdup_printf("%s.pull.%" PRIu64, pull->inbox, ++pull->requests);
    pull->owed += pull->limits.messages;
    check(pull, natsConnection_PublishRequestString(pull->connection, pull->subject, pull->latest,
                                                    request));
    pull->expired_by = g_get_monotonic_time() + EXPIRY + EXPIRY_SLACK;
    pull->unheard_since = pull->unheard_since ?: g_get_monotonic_time();
}

static void take_status(struct pull *pull, natsMsg *message)
{
    const char *status = "";
    const char *words = "no server has the consumer";

    pull->unheard_since = 0;
    natsMsgHeader_Get(message, "Status", &status);
    if (g_strcmp0(status, "503") != 0)
        natsMsgHeader_Get(message, "Description", &words);

    bool is_full = words && strstr(words, "Exceeds MaxBytes");
    if (g_strcmp0(status, "408") != 0 && !is_full && !(words && strstr(words, "Batch Completed")))
        pull->failure = text_printable(words ?: "the server refuses");
    else if (strcmp(natsMsg_GetSubject(message), pull->latest) == 0)
        pull->owed = 0;
}

static bool is_status(const struct pull *pull, natsMsg *message)
{
    const char *subject = natsMsg_GetSubject(message);

    return g_str_has_prefix(subject, pull->inbox) &&
           g_str_has_prefix(subject + strlen(pull->inbox), ".pull.");
}

static struct pulled take_delivery(struct pull *pull, natsMsg *message)
{
    struct pulled pulled = {.message = message};
    jsMsgMetaData *about = NULL;

    if (natsMsg_GetMetaData(&about, message) != NATS_OK)
        return pulled;
    pulled.sequence = about->Sequence.Stream;
    pulled.pending = about->NumPending;
    pulled.time = about->Timestamp;
    pulled.follows_on = about->NumDelivered == 1 && about->Sequence.Consumer == pull->serial + 1;
    pull->serial = about->Sequence.Consumer;
    pull->owed -= pull->owed > 0;
    pull->unheard_since = 0;
    jsMsgMetaData_Destroy(about);
    return pulled;
}

/* The server drops a request without a word if a message comes just as it expires. */
static void note_silence(struct pull *pull)
{
    int64_t now = g_get_monotonic_time();

    if (now >= pull->expired_by)
        pull->owed = 0;
    if (pull->unheard_since && now > pull->unheard_since + SILENCE_MAX)
        pull->failure = g_strdup("the consumer fell silent");
}

struct pulled pull_next(struct pull *pull, int64_t until)
{
    if (!pull->failure && pull->owed <= pull->limits.messages / 2)
        ask_for_more(pull);
    if (pull->failure)
        return (struct pulled){0};

    natsMsg *message = mailbox_take(pull->mailbox, MIN(until, pull->expired_by));
    if (!message) {
        note_silence(pull);
        return (struct pulled){0};
    }
    if (natsMsg_GetReply(message))
        return take_delivery(pull, message);
    if (!is_status(pull, message))
        return (struct pulled){.message = message};
    take_status(pull, message);
    natsMsg_Destroy(message);
    return (struct pulled){0};
}

void pull_end(struct pull *pull)
{
    mailbox_subscribe(pull->mailbox, NULL, NULL);
    g_free(pull->subject);
    g_free(pull->inbox);
    g_free(pull->latest);
    g_free(pull->failure);
    *pull = (struct pull){0};
}
