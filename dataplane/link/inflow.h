/* The receiving half of a channel: puts messages together, and grants the credit for them. */
#pragma once

#include "dataplane/fifo.h"
#include "dataplane/link/connection.h"

/* Amounts are in chunk_cost() units. */
struct inflow {
    struct fifo arrivals; /* from message `next` on */
    uint64_t next;
    struct chunk_pool *pool;
    struct budget *budget;

    uint64_t limit; /* as in wire_credit */
    uint64_t waived;
    uint64_t wanted;
    uint64_t charged; /* all messages so far; the least possible for those not yet seen */
    size_t held;      /* granted, and neither consumed nor waived */
    size_t window;    /* what `held` is topped up to */
    size_t needed;    /* the part of it without which the path would stand idle */
    uint64_t taken;   /* all messages that were handed out */

    uint64_t pace_since;
    uint64_t pace_consumed;
};

void inflow_init(struct inflow *inflow, struct chunk_pool *pool, struct budget *budget);
/* Drops the messages and returns the credit. */
void inflow_clear(struct inflow *inflow);

/*
 * Where a fragment that is not yet authenticated can be opened without harm: its place in its
 * message, if that has begun and none of these bytes have arrived. Otherwise NULL.
 */
uint8_t *inflow_place(const struct inflow *inflow, const struct wire_route *route, size_t length);

/*
 * Takes an authentic fragment, copying it unless it is in its place. Returns 1 if its message is
 * now whole, or 0; -ENOBUFS to have it sent again; -EDQUOT beyond the credit; -EPROTO for nonsense.
 */
int inflow_store(struct inflow *inflow, const struct wire_route *route, const uint8_t *bytes,
                 size_t length);

bool inflow_is_ready(const struct inflow *inflow);
/* The next message, which must be ready. */
struct chunk *inflow_take(struct inflow *inflow);

/* For when a message has become whole behind a gap. Widens the window by what waits there. */
void inflow_cover_gap(struct inflow *inflow);

void inflow_consumed(struct inflow *inflow, size_t cost, uint64_t now, uint64_t round_trip);
/* Takes the sender's side of a wire_credit. Returns 0, or -EDQUOT if it waives what it has not. */
int inflow_hear(struct inflow *inflow, uint64_t waived, uint64_t wanted);
/* Raises the limit if that is worth a packet, and says whether it did. */
bool inflow_grant(struct inflow *inflow);
