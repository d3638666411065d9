/* The durable consumer of a NATS feed. The stream is the operator's, and is only ever read. */
#pragma once

#include "controlplane/feed/nats_progress.h"
#include "controlplane/nats/connection.h"

/* The same for as long as the store and the subject are. The caller g_free()s it. */
char *nats_consumer_default_name(uint64_t store, const char *subject);

/*
 * Blocks for a few seconds at most. Makes the address's consumer if it is missing, and then sets
 * `is_consumer_new` even if it goes on to fail. The caller destroys what it returns.
 */
jsConsumerInfo *nats_consumer_survey(jsCtx *jetstream, const struct nats_address *address,
                                     struct nats_survey *survey, GError **error);
