/* All that is sent to one store. On its steward's thread. */
#pragma once

#include "controlplane/replica/mend.h"
#include "controlplane/steward/state.h"

/* Where one kind of subtask arrives, with workers and landings of its own. */
struct dock {
    struct inflow *inflow;
    bool is_live;
    struct workers *workers;
    unsigned worker_count;
    /* A bucket's landings, which free the memory that its other workers wait for; else NULL. */
    struct workers *publishers;

    size_t arrivals;
    size_t waiting; /* for another arrival */
    size_t landing;

    GPtrArray *unjudged;
    struct timer judge_timer;

    GPtrArray *staged; /* ready for the next landing */
    uint64_t staged_bytes;
    int64_t staged_since;
    bool preparing; /* one landing syncs at a time, and meanwhile the next grows */
    struct timer landing_timer;
};

struct inflow {
    struct steward *steward;
    GQueue slaves;
    GQueue all_slaves;    /* with those that are closed, and that jobs still hold */
    struct dock docks[2]; /* by `is_live` */
    uint64_t landings;
    struct workers *checkpointers; /* whose syncs hold up neither content nor landings */

    /* See claims.h. */
    GHashTable *key_holders;
    char clear_path[KEY_MAX + 1]; /* only directories hold this key, or one above it */
    GHashTable *group_holders;
    GHashTable *departures;
    GHashTable *linkers;
    GQueue awaiting_mint; /* in the order of their tickets */

    struct fences *fences;
    struct doubts *doubts; /* NULL outside a cluster */
    struct mending mending;
    atomic_uint looks_owed; /* see strangers.h */
    struct {
        uint64_t second;
        unsigned lines;
    } conflict_log;
    struct {
        unsigned offers;
        bool is_cramped;
        size_t taken; /* by new keys, since it became so */
    } home;

    struct job expiry; /* of the history */
    struct timer expiry_timer;
    int expiry_result;
};

/* How many of `count` keys to give to one job, where `usual` would do for a local disk. */
size_t dock_share(const struct dock *dock, size_t count, size_t usual);

struct inflow *inflow_new(struct steward *steward);
void inflow_free(struct inflow *inflow);

void inflow_admit(struct inflow *inflow, struct stream *stream, const char *sender,
                  const struct greeting *greeting);
/* Refuses every sender that is not in `accept`. */
void inflow_keep_only(struct inflow *inflow, GStrv accept);
/* See exchange_close() for `refusal`. What is staged still lands. */
void inflow_close_slaves(struct inflow *inflow, const char *refusal);

void inflow_store_checked(struct inflow *inflow);
void inflow_feed_flushed(struct inflow *inflow);
/* Tells the masters of conflicts and of what was dropped. */
void inflow_report(struct inflow *inflow);

bool inflow_is_idle(const struct inflow *inflow);
