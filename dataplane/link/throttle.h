/*
 * Holds traffic to a rate: a token bucket that is given the time. In any span, what it lets through
 * differs from the rate by at most 20 ms of traffic and one burst. A burst is 2 ms of traffic, but
 * no less than a usual datagram and no more than one send can hold.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    THROTTLE_BURST_MIN = 1500
};

/*
 * Lets throttles on several threads keep to one rate together. Each books its next burst here when
 * it has used up the last, so they are served in turn, and one alone gets the whole rate.
 */
struct throttle_clock {
    _Atomic uint64_t booked_until;
    _Atomic uint64_t rate;
    unsigned sharers;
};

/* Zeroed, it limits nothing. */
struct throttle {
    uint64_t rate; /* in bytes a second; 0 for none */
    double tokens; /* bytes that may go at `tokens_at`; negative for a debt */
    uint64_t tokens_at;
    bool is_shut; /* from when the tokens run out until there is a burst's worth again */
    struct throttle_clock *clock; /* NULL if the rate is its own; set before the rate */
    double booked;                /* while it is shut: the tokens that it gets at `booked_for` */
    uint64_t booked_for;
};

void throttle_set_rate(struct throttle *throttle, uint64_t now, uint64_t rate);

/* Earns what the time has brought, which may open it. */
void throttle_advance(struct throttle *throttle, uint64_t now);

/* How many bytes may go at `now`. SIZE_MAX without a rate. */
size_t throttle_allowance(struct throttle *throttle, uint64_t now);

/* It may be more than was allowed. */
void throttle_spend(struct throttle *throttle, size_t bytes);

/* When one that is shut will open; UINT64_MAX for one that is open. */
uint64_t throttle_opening_time(const struct throttle *throttle);

/* What the rate carries in `time` nanoseconds. */
size_t throttle_bytes_in(const struct throttle *throttle, uint64_t time);
