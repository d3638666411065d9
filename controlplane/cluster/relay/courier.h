/*
 * The thread that publishes what any member may have to say: webhooks' messages and doubts. It also
 * deletes the streams of sources that have gone. Any thread; only freeing blocks.
 */
#pragma once

#include "controlplane/cluster/relay/streams.h"
#include "controlplane/feed/delivery.h"

struct relay_courier;

struct relay_courier *relay_courier_new(struct relay_streams *streams);
/* Tries once more to publish what is left. */
void relay_courier_free(struct relay_courier *courier);

void relay_courier_post(struct relay_courier *courier, const struct store_config *store,
                        GBytes *message, delivered_fn *done, void *context);
/* Takes over `keys`, and tries until they are published or the source has gone. */
void relay_courier_doubt(struct relay_courier *courier, uint64_t store, GPtrArray *keys);
void relay_courier_sweep(struct relay_courier *courier);
