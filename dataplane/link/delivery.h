/* Measures the rate at which the path delivers, as BBR does, and keeps the recent greatest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DELIVERY_PERIODS = 10
};

/* How things stood when a packet was sent. */
struct delivery_mark {
    uint64_t sent_at;
    uint64_t delivered;
    uint64_t delivered_at;
    uint64_t delivered_sent_at;
    size_t in_flight;
    bool starved; /* for want of data or credit, so it may understate the path */
};

/* Zeroed is empty. Rates are in bytes a nanosecond. */
struct delivery {
    size_t in_flight;
    uint64_t delivered;
    uint64_t delivered_at;
    uint64_t delivered_sent_at; /* when the packet that was delivered last had been sent */
    uint64_t starved_until;     /* in `delivered` */
    double peaks[DELIVERY_PERIODS];
    unsigned period;
    double bandwidth; /* the greatest peak */
};

struct delivery_mark delivery_sent(struct delivery *delivery, uint64_t now, size_t bytes);
void delivery_starved(struct delivery *delivery);

/* Ends an acknowledgement whose newest packet had `mark`. Returns the rate that it shows, or 0. */
double delivery_sample(struct delivery *delivery, uint64_t now, const struct delivery_mark *mark,
                       uint64_t least_round_trip);

/* Forgets the oldest peak. */
void delivery_next_period(struct delivery *delivery, double rate);
/* Lowers every peak to at most `rate`. */
void delivery_cap(struct delivery *delivery, double rate);
