/* What passes between a cluster and the stewards of a member. engine_ranges.h has the calls. */
#pragma once

#include "controlplane/feed/feed.h"
#include "controlplane/store/lease.h"

/* A place in the events that the cluster has kept of a source. `next` and `end` begin as 0. */
struct replay {
    uint64_t store;
    uint64_t since_ns;
    uint64_t next;
    uint64_t end;
};

/* What a cluster lends to its member's engine. It outlives the engine. */
struct membership {
    uint64_t member; /* random, and kept in the home: it sets this member's cursors apart */
    /* Once it has ended, nothing more is written to a bucket or offered to a peer. */
    const struct lease_term *term;
    /* Stands in for feed_open(), on a worker. */
    struct feed *(*open_feed)(void *context, const struct store_config *store,
                              struct feed_listener listener);
    /*
     * Takes over keys of a source whose writes at a target may have landed after the term. Their
     * holder is to hear of them, as doubted. Any thread; does not block.
     */
    void (*doubt)(void *context, uint64_t store, GPtrArray *keys);
    /*
     * Adds to `keys` those of some more events; there are no others once `next` has reached `end`.
     * On a worker, for a few seconds at most.
     */
    bool (*replay)(void *context, struct replay *replay, GPtrArray *keys, GError **error);
    void *context;
};

/* Estimates, good to a few percent of what the member holds. */
struct range_load {
    uint64_t keys;
    /* Of history, not live changes, that some target which is being sent to has yet to be sent. */
    uint64_t pending_keys;
    uint64_t pending_bytes;
    bool is_listing;    /* its first scan has not ended, so there is more */
    bool holds_deletes; /* of the source, in any range, for a verdict or an operator */
};

enum range_measure {
    MEASURE_KEYS,
    MEASURE_WORK, /* what is pending, and what is yet to be listed */
};

struct shortfall {
    uint64_t gone;
    uint64_t of;
};

struct loss {
    struct shortfall of_source;
    /* Of what a target has in ranges that are new here. With a filter, that is all that shows. */
    struct shortfall of_target;
};

/* Of the deletes that scans and the taking of stock have found. None is sent before its verdict. */
struct deletes_review {
    uint64_t unjudged_to; /* in the oplog; 0 if none waits for a verdict */
    bool are_held;        /* some wait for the operator */
    bool is_counted;
    struct loss loss; /* if so */
};
