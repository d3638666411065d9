/*
 * The sending half of a channel. Each byte is in one place at a time: unsent, in one packet in
 * flight, waiting to be resent, or acknowledged. So a count tells when a message is done with.
 */
#pragma once

#include "dataplane/link/connection.h"
#include "dataplane/link/ring.h"

/* Some bytes of one message. */
struct piece {
    uint64_t message;
    uint32_t offset;
    uint32_t length;
};

/* Amounts are in chunk_cost() units. */
struct outflow {
    struct ring departures; /* from message `first` on */
    uint64_t first;
    struct ring lost; /* of struct piece */
    uint64_t unsent_message;
    uint32_t unsent_offset;

    uint64_t limit; /* as in wire_credit */
    uint64_t waived;
    uint64_t wanted;
    uint64_t queued; /* totals of messages */
    uint64_t started;
    uint64_t released;
    uint64_t started_at_sweep;

    struct budget *budget;
    size_t window;
    size_t peak_backlog; /* since the last sweep */
};

void outflow_init(struct outflow *outflow, struct budget *budget);
/* Drops the messages and returns the window. */
void outflow_clear(struct outflow *outflow);

void outflow_queue(struct outflow *outflow, struct chunk *message);
bool outflow_can_send(const struct outflow *outflow);

/* Takes up to `most` bytes to send, lost ones first, and returns their message. */
const struct chunk *outflow_take(struct outflow *outflow, size_t most, struct piece *piece);

/* Returns the cost of the message if that was the last of it, or else 0. */
size_t outflow_acknowledged(struct outflow *outflow, struct piece piece);
void outflow_lost(struct outflow *outflow, struct piece piece);

/* These two say whether there is now something to tell the receiver. */
bool outflow_ask_for_credit(struct outflow *outflow);
bool outflow_waive_spare_credit(struct outflow *outflow);

/*
 * `path_bytes` is bandwidth x delay, and `most` is what the operator's limits allow. Says whether
 * the window changed.
 */
bool outflow_fit_window(struct outflow *outflow, size_t path_bytes, size_t most);

/* Forgets how busy the channel has been, and says whether it was. */
bool outflow_end_period(struct outflow *outflow);
