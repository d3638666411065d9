/*
 * Decides how much may be in flight, and how fast it leaves.
 *
 * A long path is paced by its measured bandwidth, as in BBR. On a short one, delay and bandwidth
 * mostly measure the two ends' schedulers, so nothing is paced and the window covers a stall.
 * On both, loss counts only with signs of a full queue, and then lowers a ceiling on the window.
 * courtesy.h and contest.h have the rules for sharing a long path with TCP.
 */
#pragma once

#include "dataplane/link/contest.h"
#include "dataplane/link/courtesy.h"
#include "dataplane/link/delivery.h"
#include "dataplane/link/losses.h"

enum congestion_mode {
    CONGESTION_STARTUP, /* doubles each round until the bandwidth stops growing */
    CONGESTION_DRAIN,   /* empties the queue which that built */
    CONGESTION_CRUISE,  /* tries a quarter more for one round in eight */
};

/* Empties the queue now and then, to see the path's own delay. */
struct dip {
    unsigned rounds_left; /* 0 outside a dip */
    size_t window;
    uint64_t least_round_trip;
};

struct congestion {
    struct delivery delivery;
    size_t datagram_size; /* kept current by the caller */
    size_t peer_capacity;

    uint64_t least_round_trip; /* 0 until measured */
    uint64_t least_seen_at;
    struct dip dip;
    uint64_t latest_round_trip;
    uint64_t least_in_round;
    uint64_t least_in_last_round;
    bool overfilled;         /* in this round, more than the path holds has waited in a queue */
    uint64_t standing_delay; /* what a queue added to every packet of the last round */
    uint64_t hold_up;        /* the longest recent wait for an acknowledgement that was due */
    bool queue_is_shared;    /* slowing down did not empty it */

    uint64_t round_end; /* in delivery.delivered */
    uint64_t period_start;
    enum congestion_mode mode;
    unsigned phase; /* STARTUP: rounds without growth. CRUISE: the place in the cycle */
    uint64_t mode_start;
    uint64_t phase_start;
    double bandwidth_to_beat;
    unsigned fruitful_probes;
    bool probes_in_company; /* a queue stood before the last probe began */

    size_t window;
    size_t newly_acknowledged;
    size_t ceiling;
    size_t ceiling_before_cut;
    uint64_t cut_at;
    struct losses losses;
    struct courtesy courtesy;
    struct contest contest;

    double tokens; /* bytes that the pacer would let go at `tokens_at` */
    uint64_t tokens_at;
};

void congestion_init(struct congestion *congestion, size_t peer_capacity);
/* For another path: forgets all but what is in flight, whose loss will say nothing. */
void congestion_start_over(struct congestion *congestion, uint64_t now);

/* How many datagrams may go now, up to one burst. None rather than a needlessly small burst. */
unsigned congestion_allowance(struct congestion *congestion, uint64_t now);
/* When the pacer will allow a burst; NEVER if the window does not. */
uint64_t congestion_release_time(const struct congestion *congestion);
/* Whether only an acknowledgement will let more go. */
bool congestion_is_window_full(const struct congestion *congestion);

struct delivery_mark congestion_sent(struct congestion *congestion, uint64_t now, size_t bytes);
void congestion_acknowledged(struct congestion *congestion, unsigned packets, size_t bytes);
/* The packets were sent in a row. */
void congestion_lost(struct congestion *congestion, uint64_t now, const struct delivery_mark *mark,
                     unsigned packets, size_t bytes);
/* A loss was only a delay. */
void congestion_undo(struct congestion *congestion);

/* Ends an acknowledgement that covered a packet newer than any before, which had `mark`. */
void congestion_update(struct congestion *congestion, uint64_t now,
                       const struct delivery_mark *mark);

/* Whether a loss is dear, and seems to be chance: more copies would only worsen a full queue. */
bool congestion_affords_spares(const struct congestion *congestion);

bool congestion_path_is_short(const struct congestion *congestion);

/* With a long path's standing queue, and at most twice the least. */
uint64_t congestion_loaded_round_trip(const struct congestion *congestion);

/* Bandwidth x delay. */
size_t congestion_path_bytes(const struct congestion *congestion);
