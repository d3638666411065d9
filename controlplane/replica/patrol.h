/*
 * A replica's scan: looks at each key in the catalog, and has those mended that were changed by
 * hand. It lists nothing, since extras stay. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

struct patrol {
    struct steward *steward;
    struct rounds rounds;
    uint64_t awaited;   /* the round that an operator asked for */
    uint64_t last_scan; /* when one ended: seconds since 1970, or 0 */
    bool is_due;        /* as soon as the store is ready */
    bool forgets_lost;  /* before a promotion, so that no delete is minted of them */
    struct timer timer;
    /* Of the round under way: */
    struct job job;
    GPtrArray *page;
    GPtrArray *foreign;
    GPtrArray *lost; /* those of them that are absent */
    uint64_t head;
    int failure; /* of a look; it stays until the next round begins */
};

/* The first round begins when the store is ready. */
struct patrol *patrol_new(struct steward *steward);
void patrol_free(struct patrol *patrol);
void patrol_store_checked(struct patrol *patrol);
/* Begins a round unless one is under way. No wait covers it. */
void patrol_soon(struct patrol *patrol);
void patrol_request(struct patrol *patrol);
/* Is a round that was requested still to end? Takes NULL. */
bool patrol_is_awaited(const struct patrol *patrol);
