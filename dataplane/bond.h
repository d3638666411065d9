/*
 * A link as a whole. Its connections, one on each of the first cores, come up together and go down
 * together, and share the operator's limits. Any thread.
 */
#pragma once

#include "dataplane/core.h"
#include "dataplane/link/throttle.h"

struct bond_clock;

/* It is freed once it has ended and each of its cores has let go. */
struct bond {
    struct core_shared *shared;
    char *peer;
    char *site; /* the same, without the number of a further link */
    uint32_t id;
    unsigned size; /* how many connections */
    atomic_uint holders;

    /* Under the shared `bond_lock`. */
    LIST_ENTRY(bond) in_site;
    unsigned confirmed; /* how many are */
    bool has_ended;
    char reason[STREAM_REASON_MAX];

    pthread_mutex_t lock; /* of the rest */
    struct bond_clock *clocks;
    struct stream_list loose_strands; /* see braid.h */
};

/* As dataplane_connect() and dataplane_disconnect(). A `peer` of NULL ends every link. */
void bond_start(struct core_shared *shared, const char *peer, const struct link_setup *setups);
void bond_drop(struct core_shared *shared, const char *peer, const char *reason);

/* How many connections the link to `peer` has, and its id. 0 if there is none. */
unsigned bond_find(struct core_shared *shared, const char *peer, uint32_t *id);

/* The rest is for a core that has one of the connections. */

void bond_confirm_one(struct bond *bond);

/* Ends the other connections too. Returns the first reason that the link had for ending. */
const char *bond_lose_one(struct bond *bond, const char *reason);

/* What the connections share for a task's limit, or with `task` 0 for the peer's. */
struct throttle_clock *bond_clock(struct bond *bond, uint64_t task);
