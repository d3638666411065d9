#include "controlplane/nats/subscription.h"

#include "controlplane/base/error.h"
#include "controlplane/nats/unsubscribe.h"

/* Counted, since the library may call after it has been told to stop. */
struct nats_subscription {
    struct nats_link *link;
    char *subject;
    natsConnection *connection;
    natsSubscription *current;

    GMutex lock;
    nats_heard_fn *heard; /* NULL once it is freed */
    void *context;
};

struct nats_subscription *nats_subscription_new(struct nats_link *link, const char *subject,
                                                nats_heard_fn *heard, void *context)
{
    struct nats_subscription *subscription = g_atomic_rc_box_new0(struct nats_subscription);

    subscription->link = link;
    subscription->subject = g_strdup(subject);
    subscription->heard = heard;
    subscription->context = context;
    g_mutex_init(&subscription->lock);
    return subscription;
}

static void clear(void *data)
{
    struct nats_subscription *subscription = data;

    g_mutex_clear(&subscription->lock);
    g_free(subscription->subject);
}

static void release(void *subscription)
{
    g_atomic_rc_box_release_full(subscription, clear);
}

static void on_message(natsConnection *connection, natsSubscription *source, natsMsg *message,
                       void *context)
{
    struct nats_subscription *subscription = context;

    (void)connection;
    (void)source;
    g_mutex_lock(&subscription->lock);
    if (subscription->heard)
        subscription->heard(subscription->context, message);
    g_mutex_unlock(&subscription->lock);
    natsMsg_Destroy(message);
}

bool nats_subscription_renew(struct nats_subscription *subscription, GError **error)
{
    natsConnection *connection = nats_link_connection(subscription->link);

    if (connection == subscription->connection)
        return true;
    g_clear_pointer(&subscription->current, nats_unsubscribe);

    natsStatus status = natsConnection_Subscribe(&subscription->current, connection,
                                                 subscription->subject, on_message, subscription);
    if (status != NATS_OK) {
        g_autofree char *cause = nats_explain(status, 0);

        error_set(error, "cannot subscribe to %s: %s", subscription->subject, cause);
        return error_mark_outage(error);
    }
    subscription->connection = connection;
    if (natsSubscription_SetOnCompleteCB(subscription->current, release,
                                         g_atomic_rc_box_acquire(subscription)) != NATS_OK)
        release(subscription);
    return true;
}

void nats_subscription_free(struct nats_subscription *subscription)
{
    g_mutex_lock(&subscription->lock);
    subscription->heard = NULL;
    g_mutex_unlock(&subscription->lock);
    nats_unsubscribe(subscription->current);
    release(subscription);
}
