/* A message for a store's feed, from its arrival until what it tells of is durable. */
#pragma once

#include "controlplane/steward/steward.h"

enum delivery_outcome {
    DELIVERY_DURABLE, /* its keys have been looked at, and the oplog is synced */
    DELIVERY_MALFORMED,
    DELIVERY_TRY_AGAIN,
};

typedef void delivered_fn(void *context, enum delivery_outcome outcome);

/*
 * On the control thread; does not block. Takes a reference to `message`. `done` runs once, on the
 * steward's thread, within 20 seconds and before the steward has stopped.
 */
void delivery_begin(struct steward *steward, GBytes *message, delivered_fn *done, void *context);
