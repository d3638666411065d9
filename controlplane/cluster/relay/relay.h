/*
 * Live events in a cluster. The member that leads a source follows its feed, and publishes the keys
 * in batches, with the feed's position, on a JetStream stream. Every member follows that
 * stream as the store's feed, and looks at the keys that it holds. Control thread, unless it says.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/engine_ranges.h"
#include "controlplane/feed/delivery.h"
#include "controlplane/feed/feed.h"

struct relay;

struct relay *relay_new(const struct hub *hub);
/* After the engine has stopped. */
void relay_free(struct relay *relay);

/* None of these waits for a server. `revision` as for leases_apply(). */
void relay_apply(struct relay *relay, const struct config *config, uint64_t revision);
void relay_lead(struct relay *relay, uint64_t store, bool is_leading);

/* A webhook's message. `done` runs once, on any thread, when its keys are durable in JetStream. */
void relay_deliver(struct relay *relay, const struct store_config *store, GBytes *message,
                   delivered_fn *done, void *context);

/* For a struct membership, with the relay as its context. Any thread. */
struct feed *relay_open_feed(void *relay, const struct store_config *store,
                             struct feed_listener listener);
void relay_doubt(void *relay, uint64_t store, GPtrArray *keys);
bool relay_replay(void *relay, struct replay *replay, GPtrArray *keys, GError **error);
