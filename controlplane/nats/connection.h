/* A connection to NATS that tries again for ever, and says why while there is none. Any thread. */
#pragma once

#include "controlplane/nats/address.h"
#include "controlplane/store/item.h"

#include <nats/nats.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(jsStreamInfo, jsStreamInfo_Destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jsConsumerInfo, jsConsumerInfo_Destroy)

struct nats_link;

/*
 * Waits for no server. Fails only for what trying again cannot mend, such as a file that cannot be
 * read. `changed`, which may be NULL, runs on another thread when it has come up or gone down.
 * One message at most is held back while it is down, and a server that is frozen is left within
 * seconds.
 */
struct nats_link *nats_link_open(const struct nats_address *address, const char *client_name,
                                 void (*changed)(void *context), void *context, GError **error);
/*
 * At a stop. From now on the link ends for good once it is down or its server is silent for a
 * second, so that the calls of those who are winding up fail at once, not each in its own time.
 */
void nats_link_hurry(struct nats_link *link);
/* Blocks. Afterwards no callback of the link is running. */
void nats_link_close(struct nats_link *link);

/*
 * NULL until it has first come up. What these return is valid until the link is closed, and
 * outlasts the loss of servers. But a server that refuses the credentials ends it for good, with
 * its subscriptions and buckets, and these then come to return new ones.
 */
natsConnection *nats_link_connection(struct nats_link *link);
jsCtx *nats_link_jetstream(struct nats_link *link);

/* The same, but an outage while the link is down. */
jsCtx *nats_link_jetstream_if_up(struct nats_link *link, GError **error);

/* NULL while it is up; else printable, with what to do, for the caller to g_free(). */
char *nats_link_trouble(struct nats_link *link);
/* How often it has gone down. */
uint64_t nats_link_outages(struct nats_link *link);

/* Printable words for a call of this thread's that has just failed. The caller g_free()s them. */
char *nats_explain(natsStatus status, jsErrCode code);

/* Of a stream or a consumer. Without a leader, a server answers with what it last knew. */
static inline bool nats_has_leader(const jsClusterInfo *cluster)
{
    return !cluster || (cluster->Leader && *cluster->Leader);
}

static inline struct bytes nats_bytes(const natsMsg *message)
{
    return (struct bytes){(const uint8_t *)natsMsg_GetData(message),
                          (size_t)natsMsg_GetDataLength(message)};
}

/* Once, at the end of the process, when all links are closed. */
void nats_stop(void);
