/*
 * Holds some ground against a neighbour that ignores loss, as BBR does, and takes all that is left.
 *
 * Several links that each take the others for such a neighbour would overrun their queue for good.
 * So a link offers a truce a fixed time after it last saw the queue empty, which is the same moment
 * for all: it holds back for a few rounds. If that empties the queue, there was no contest.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is at peace. */
struct contest {
    double floor; /* the bandwidth that the present run of cuts leaves */
    unsigned floor_rounds;
    unsigned truce_rounds; /* left; 0 outside a truce */
    uint64_t truce_at;
};

/* The least that a cut from `bandwidth` may leave. */
double contest_floor(struct contest *contest, double bandwidth);

/* For while losses are frequent and a queue stands. Begins a truce if it is time for one. */
void contest_offer_truce(struct contest *contest, uint64_t now, uint64_t queue_empty_at,
                         uint64_t round_trip);

/* Says whether a truce has shown that the queue is made by links that give way. */
bool contest_end_round(struct contest *contest, bool queue_is_short);
