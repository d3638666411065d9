/* A member's feed of a source: the relay's stream, as an outside oplog. */
#pragma once

#include "controlplane/cluster/relay/streams.h"

/* As feed_open(). */
struct feed *relay_reader_open(struct relay_streams *streams, const struct store_config *store,
                               struct feed_listener listener);
