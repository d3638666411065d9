/*
 * Tracks packets in flight and finds which are lost, after RFC 9002. The unit is a flight: packets
 * sent together, with numbers in a row, that carry one piece of one message.
 */
#pragma once

#include "dataplane/link/congestion.h"
#include "dataplane/link/frames.h"
#include "dataplane/link/outflow.h"

enum flight_kind {
    FLIGHT_FRAGMENTS,
    FLIGHT_FRAMES,
    FLIGHT_HELLO, /* sent before the peer is known to listen, so its loss says nothing */
    FLIGHT_SIZE_PROBE,
};

struct flight {
    enum flight_kind kind;
    uint64_t first; /* packet number */
    uint32_t packets;
    uint32_t stride; /* the payload of each packet but the last */
    uint32_t channel;
    struct piece piece;   /* of frames, only the length counts */
    uint64_t unsettled;   /* a bit for each packet */
    size_t settled_after; /* so many of the next flights are known to be wholly settled */
    struct delivery_mark mark;
};

/* What became of some packets in a row of one flight. */
struct fate {
    const struct flight *flight;
    bool acknowledged; /* or else lost */
    unsigned packets;
    size_t bytes; /* of the whole packets */
    struct piece piece;
};

/* Must not call into the recovery. */
typedef void fate_fn(void *context, const struct fate *fate);

struct recovery {
    struct fifo flights;
    struct congestion *congestion;
    fate_fn *settle;
    void *context;

    uint64_t next_number;
    uint64_t acknowledged_end; /* after the newest packet of a flight that was acknowledged */
    uint64_t acknowledged_at;
    uint64_t sent_at;

    uint64_t latest_round_trip;
    uint64_t smoothed_round_trip; /* 0 until measured */
    uint64_t round_trip_variation;

    uint64_t loss_time; /* when an overtaken packet will count as lost, or NEVER */
    uint64_t packet_threshold;
    unsigned patience_eighths; /* of a round trip */
    uint64_t reordered_at;
    struct ranges recently_lost;
    uint64_t spurious_losses;
};

void recovery_init(struct recovery *recovery, struct congestion *congestion, fate_fn *settle,
                   void *context);
void recovery_clear(struct recovery *recovery);

/* Records a flight of up to 64 packets, filled in as far as `piece`. */
void recovery_sent(struct recovery *recovery, uint64_t now, const struct flight *flight);

/* Returns 1 if it was news, 0 if not, or -EPROTO if it names a packet that was never sent. */
int recovery_acknowledge(struct recovery *recovery, uint64_t now, const struct ack *ack);

/* For when `loss_time` has come. */
void recovery_detect_losses(struct recovery *recovery, uint64_t now);
