/* How subscriptions end. Any thread. */
#pragma once

#include <nats/nats.h>

/* Stands in for natsSubscription_Destroy(), and likewise takes NULL. */
void nats_unsubscribe(natsSubscription *subscription);
/* When all connections are closed. */
void nats_free_unsubscribed(void);
