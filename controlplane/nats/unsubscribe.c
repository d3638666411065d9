/*
 * The thread with which libnats 3.4 reads holds no reference to the subscription that it has just
 * found for a message. So one that has ended is freed only when that thread has long moved on.
 */
#include "controlplane/nats/unsubscribe.h"

#include <glib.h>

#define GRACE (10 * G_TIME_SPAN_SECOND)

struct ended {
    natsSubscription *subscription;
    int64_t time;
};

static GMutex lock;
static GQueue waiting; /* struct ended, the oldest first */

static void free_ended_before(int64_t time)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    for (struct ended *first; (first = g_queue_peek_head(&waiting)) && first->time < time;) {
        natsSubscription_Destroy(first->subscription);
        g_free(g_queue_pop_head(&waiting));
    }
}

void nats_unsubscribe(natsSubscription *subscription)
{
    if (!subscription)
        return;
    natsSubscription_Unsubscribe(subscription);

    struct ended ended = {subscription, g_get_monotonic_time()};

    g_mutex_lock(&lock);
    g_queue_push_tail(&waiting, g_memdup2(&ended, sizeof(ended)));
    g_mutex_unlock(&lock);
    free_ended_before(ended.time - GRACE);
}

void nats_free_unsubscribed(void)
{
    free_ended_before(INT64_MAX);
}
