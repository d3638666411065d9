/*
 * A daemon first asks on its member's subject, where only a twin listens. That misses one that is
 * frozen or cut off, so each goes on saying when it started, and the later one yields.
 */
#include "controlplane/cluster/shared/twins.h"

#include "controlplane/base/error.h"
#include "controlplane/nats/subscription.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

enum {
    ANSWER_MS = 1000
};

struct twins {
    const struct hub *hub;
    char *subject;
    char *start; /* of fixed width, so that it sorts as text */
    struct nats_subscription *subscription;
    bool has_asked;
    atomic_bool is_later;
};

static void on_message(void *context, natsMsg *message)
{
    struct twins *twins = context;
    size_t length = strlen(twins->start);

    if (natsMsg_GetReply(message))
        natsConnection_PublishString(nats_link_connection(twins->hub->link),
                                     natsMsg_GetReply(message), twins->start);
    else if ((size_t)natsMsg_GetDataLength(message) == length &&
             memcmp(natsMsg_GetData(message), twins->start, length) < 0)
        twins->is_later = true;
}

struct twins *twins_new(const struct hub *hub)
{
    struct twins *twins = g_new0(struct twins, 1);

    twins->hub = hub;
    twins->subject = g_strdup_printf("spate.%s.twin.%016" PRIx64, hub->token, hub->member);
    twins->start = g_strdup_printf("%016" PRIx64 "%08x", g_get_real_time(), g_random_int());
    twins->subscription = nats_subscription_new(hub->link, twins->subject, on_message, twins);
    return twins;
}

void twins_free(struct twins *twins)
{
    nats_subscription_free(twins->subscription);
    g_free(twins->subject);
    g_free(twins->start);
    g_free(twins);
}

static bool is_answered(const struct twins *twins, natsConnection *connection)
{
    natsMsg *answer = NULL;
    natsStatus status =
        natsConnection_RequestString(&answer, connection, twins->subject, "", ANSWER_MS);

    natsMsg_Destroy(answer);
    return status == NATS_OK;
}

bool twins_check(struct twins *twins, GError **error)
{
    natsConnection *connection = nats_link_connection(twins->hub->link);

    if (twins->is_later || (!twins->has_asked && is_answered(twins, connection)))
        return error_set(error,
                         "another daemon runs as member %016" PRIx64 " of site %s, so this home "
                         "is a copy; start from an empty home, and copy only site.key",
                         twins->hub->member, twins->hub->site);
    twins->has_asked = true;
    if (!nats_subscription_renew(twins->subscription, error))
        return false;
    natsConnection_PublishString(connection, twins->subject, twins->start);
    return true;
}
