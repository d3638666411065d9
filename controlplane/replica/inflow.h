/* All that is sent to one replica. On its steward's thread. */
#pragma once

#include "controlplane/steward/state.h"

struct inflow {
    struct steward *steward;
    struct workers *workers;
    GQueue slaves;

    size_t arrivals;
    size_t waiting;            /* arrivals that wait for another */
    GHashTable *key_holders;   /* a key has one arrival in hand; others wait for it */
    GHashTable *group_holders; /* the same for a file with several names, until one has landed */

    GPtrArray *unjudged;
    struct timer judge_timer;

    GPtrArray *staged; /* ready for the next landing */
    uint64_t staged_bytes;
    int64_t staged_since;
    size_t landing; /* arrivals in landings */
    bool preparing; /* one landing syncs at a time, and meanwhile the next grows */
    uint64_t landings;
    struct timer landing_timer;
};

struct inflow *inflow_new(struct steward *steward);
void inflow_free(struct inflow *inflow);

void inflow_admit(struct inflow *inflow, struct stream *stream, const char *sender,
                  const struct greeting *greeting);
/* Refuses every sender that is not in `accept`. */
void inflow_keep_only(struct inflow *inflow, GStrv accept);
/* See exchange_close() for `refusal`. What is staged still lands. */
void inflow_close_slaves(struct inflow *inflow, const char *refusal);

void inflow_store_checked(struct inflow *inflow);
/* Tells the masters of conflicts and of what was dropped. */
void inflow_report(struct inflow *inflow);

bool inflow_is_idle(const struct inflow *inflow);
