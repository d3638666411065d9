/* Reads a source's stream of events again, for a member that has taken keys over. */
#pragma once

#include "controlplane/cluster/relay/streams.h"
#include "controlplane/engine_ranges.h"

/* See struct membership. */
bool relay_replay_page(struct relay_streams *streams, struct replay *replay, GPtrArray *keys,
                       GError **error);
