/*
 * The sending half of a channel. Each byte is in one place at a time: unsent, in one packet in
 * flight, waiting to be resent, or acknowledged. So a count tells when a message is done with.
 *
 * All that follows a gap waits in the receiver's memory, a round trip for each loss of the same
 * bytes. Spare copies of what is resent cut that short. They are outside the count: nothing follows
 * from their fate.
 */
#pragma once

#include "dataplane/fifo.h"
#include "dataplane/link/connection.h"

/* Some bytes of one message. */
struct piece {
    uint64_t message;
    uint32_t offset;
    uint32_t length;
    uint32_t losses; /* of these bytes so far */
    uint32_t spares; /* copies still to send, this one included; 0 unless it is one */
};

/* Amounts are in chunk_cost() units. */
struct outflow {
    struct fifo departures; /* from message `first` on */
    uint64_t first;
    struct fifo lost;   /* of struct piece */
    struct fifo spares; /* likewise; the first is of a message that is still here */
    size_t since_spare; /* new bytes sent */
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

/*
 * Takes up to `most` bytes to send, and returns their message. Lost ones go first, but not as the
 * filler of a datagram: cut in two, they would be twice as likely to be lost again.
 */
const struct chunk *outflow_take(struct outflow *outflow, size_t most, bool is_filler,
                                 struct piece *piece);

/* Returns the cost of the message if that was the last of it, or else 0. */
size_t outflow_acknowledged(struct outflow *outflow, struct piece piece);
void outflow_lost(struct outflow *outflow, struct piece piece);
/* Has spare copies follow a piece that was just taken, if it is worth them. */
void outflow_insure(struct outflow *outflow, struct piece piece);

/* These two say whether there is now something to tell the receiver. */
bool outflow_ask_for_credit(struct outflow *outflow);
bool outflow_waive_spare_credit(struct outflow *outflow);

/* The greatest window that the budget allows now. */
size_t outflow_share(const struct outflow *outflow);

/*
 * `path_bytes` is bandwidth x delay, and `most` is what the operator's limits allow. Says whether
 * the window changed.
 */
bool outflow_fit_window(struct outflow *outflow, size_t path_bytes, size_t most);

/* Forgets how busy the channel has been, and says whether it was. */
bool outflow_end_period(struct outflow *outflow);
