/* A plain subscription that outlasts a link's connections. Calls block; one thread at a time. */
#pragma once

#include "controlplane/nats/connection.h"

struct nats_subscription;

/* Runs on a thread of the library's. The message is valid during the call. */
typedef void nats_heard_fn(void *context, natsMsg *message);

/* It hears nothing until it is renewed. */
struct nats_subscription *nats_subscription_new(struct nats_link *link, const char *subject,
                                                nats_heard_fn *heard, void *context);
/* Subscribes, unless it has done so on this connection. The link must have come up. */
bool nats_subscription_renew(struct nats_subscription *subscription, GError **error);
/* Before the link is closed. Afterwards `heard` is not running. */
void nats_subscription_free(struct nats_subscription *subscription);
