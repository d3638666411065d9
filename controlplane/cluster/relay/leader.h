/*
 * Follows a source's outside feed for the whole cluster. It publishes in order and leaves no hole
 * after the position that it began with, so two leaders at once only say things twice.
 */
#pragma once

#include "controlplane/cluster/relay/streams.h"

struct relay_leader;

/* Does not block. Copies `store`. */
struct relay_leader *relay_leader_start(struct relay_streams *streams,
                                        const struct store_config *store);
bool relay_leader_follows(const struct relay_leader *leader, const struct store_config *store);
/* Does not block. It stops soon after. */
void relay_leader_dismiss(struct relay_leader *leader);
bool relay_leader_has_stopped(const struct relay_leader *leader);
/* Blocks unless it has stopped. */
void relay_leader_free(struct relay_leader *leader);
