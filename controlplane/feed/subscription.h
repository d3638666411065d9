/*
 * A feed from its opening to its closing. It brings what the feed says to the steward's thread, and
 * acknowledges an outside oplog's batches once they are durable. Calls: the steward's thread.
 */
#pragma once

#include "controlplane/feed/feed.h"
#include "controlplane/steward/state.h"

struct feed_hold;

/* All but `opened` may run before it, and after the last release, until the feed has closed. */
struct subscriber {
    void (*opened)(void *context, struct feed_hold *hold); /* with its one reference */
    void (*hint)(void *context, GPtrArray *keys);          /* takes over the keys */
    void (*gap)(void *context, bool overflow);
    void (*flushed)(void *context, uint64_t ticket);
    /* Puts the keys in the catalog. */
    void (*keep)(void *context, const struct feed_batch *batch);
    void *context;
};

/* `store` and `counts` last as long as the steward. A feed other than the last begins with a gap.
 */
void subscription_open(struct steward *steward, const struct store_config *store,
                       struct feed_counts *counts, struct subscriber subscriber);
/* No more of its batches are kept. Releases a reference. */
void subscription_end(struct feed_hold *hold);

/* The feed stays open while there is a reference. */
struct feed_hold *feed_hold_acquire(struct feed_hold *hold);
void feed_hold_release(struct feed_hold *hold);
struct feed *feed_hold_feed(const struct feed_hold *hold);
