#include "controlplane/nats/mailbox.h"

#include "controlplane/nats/unsubscribe.h"

#include <stdatomic.h>

enum {
    WAITING_MAX = 65536
};

/* Each subscription has a reference, since libnats may call for one that was ended. */
struct mailbox {
    GMutex lock;
    GCond stirred;
    natsSubscription *subscription; /* only the owner changes it */
    GQueue messages;
    bool is_nudged;
    atomic_bool is_shut;
};

struct mailbox *mailbox_new(void)
{
    struct mailbox *mailbox = g_atomic_rc_box_new0(struct mailbox);

    g_mutex_init(&mailbox->lock);
    g_cond_init(&mailbox->stirred);
    return mailbox;
}

static void clear(void *context)
{
    struct mailbox *mailbox = context;

    g_mutex_clear(&mailbox->lock);
    g_cond_clear(&mailbox->stirred);
}

static void release(void *mailbox)
{
    g_atomic_rc_box_release_full(mailbox, clear);
}

static void put(natsConnection *connection, natsSubscription *from, natsMsg *message, void *context)
{
    struct mailbox *mailbox = context;

    (void)connection;
    g_mutex_lock(&mailbox->lock);
    bool is_wanted = from == mailbox->subscription && mailbox->messages.length < WAITING_MAX;
    if (is_wanted)
        g_queue_push_tail(&mailbox->messages, message);
    bool is_first = mailbox->messages.length == 1;
    g_mutex_unlock(&mailbox->lock);
    if (!is_wanted)
        natsMsg_Destroy(message);
    else if (is_first)
        g_cond_signal(&mailbox->stirred);
}

static void replace_subscription(struct mailbox *mailbox, natsSubscription *subscription)
{
    natsSubscription *old = mailbox->subscription;

    g_mutex_lock(&mailbox->lock);
    mailbox->subscription = subscription;
    g_queue_clear_full(&mailbox->messages, (GDestroyNotify)natsMsg_Destroy);
    g_mutex_unlock(&mailbox->lock);
    nats_unsubscribe(old);
}

natsStatus mailbox_subscribe(struct mailbox *mailbox, natsConnection *connection,
                             const char *subject)
{
    natsSubscription *subscription = NULL;

    replace_subscription(mailbox, NULL);
    if (!connection)
        return NATS_OK;

    natsStatus status = natsConnection_Subscribe(&subscription, connection, subject, put,
                                                 g_atomic_rc_box_acquire(mailbox));
    /* This fails only if the subscription has ended already. */
    if (status == NATS_OK)
        status = natsSubscription_SetOnCompleteCB(subscription, release, mailbox);
    if (status != NATS_OK)
        release(mailbox);
    replace_subscription(mailbox, subscription);
    return status;
}

void mailbox_free(struct mailbox *mailbox)
{
    replace_subscription(mailbox, NULL);
    release(mailbox);
}

static void await(struct mailbox *mailbox, int64_t until, bool ends_with_message)
{
    while (!(ends_with_message && mailbox->messages.length > 0) && !mailbox->is_nudged &&
           !mailbox->is_shut && g_get_monotonic_time() < until)
        g_cond_wait_until(&mailbox->stirred, &mailbox->lock, until);
    mailbox->is_nudged = false;
}

natsMsg *mailbox_take(struct mailbox *mailbox, int64_t until)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mailbox->lock);

    /* A look that does not wait leaves the nudge for the wait that follows it. */
    if (until > 0)
        await(mailbox, until, true);
    return g_queue_pop_head(&mailbox->messages);
}

bool mailbox_rest(struct mailbox *mailbox, int64_t until)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mailbox->lock);

    await(mailbox, until, false);
    return !mailbox->is_shut;
}

void mailbox_nudge(struct mailbox *mailbox)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mailbox->lock);

    mailbox->is_nudged = true;
    g_cond_signal(&mailbox->stirred);
}

void mailbox_shut(struct mailbox *mailbox)
{
    mailbox->is_shut = true;
    mailbox_nudge(mailbox);
}

bool mailbox_is_shut(struct mailbox *mailbox)
{
    return mailbox->is_shut;
}
