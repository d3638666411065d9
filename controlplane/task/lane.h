/* One subtask and the stream that carries it: the master's end of the protocol. */
#pragma once

#include "controlplane/catalog/progress.h"
#include "controlplane/steward/exchange.h"
#include "controlplane/task/flight.h"
#include "controlplane/task/outflow.h"
#include "controlplane/task/parcel.h"
#include "controlplane/task/subtask.h"

enum lane_state {
    LANE_CLOSED,
    LANE_OPENING, /* the slave has not yet said where to resume */
    LANE_OPEN,
};

struct lane {
    struct steward *steward;
    struct target *target;
    enum lane_kind kind;

    enum lane_state state;
    struct exchange exchange;
    struct timer opener;
    int64_t open_pause;
    struct timer pump;

    struct subtask subtask;
    struct flights flights;
    struct origin slave_origin;
    bool told_whole;
    bool has_settled; /* something, since it last declared its cursor */

    /* Parcels that are being filled, or wait for one that is; they are sent in order. */
    GQueue parcels;
    size_t parcel_cost;
    size_t offer_parcels;
    bool content_next; /* offers and content take turns */
    enum push push;
    unsigned needless_pushes;
    /* Up to this number the slave is likely to have the content, though one end has forgotten so.
     */
    uint64_t likely_there_to;
    unsigned unlikely_landings; /* in a row */
    size_t missed; /* bytes that left the share before it came to them, since its last hit */

    struct rounds confirmations;
};

void lane_init(struct lane *lane, struct target *target, enum lane_kind kind);
void lane_clear(struct lane *lane);

bool lane_carries(const struct lane *lane, const char *key, const struct record *record);
/* What comes with the offers of small files, in a batch that begins at `number`. */
enum push lane_push_at(const struct lane *lane, uint64_t number);

/* Has the lane send what it can, later in this turn. */
void lane_wake(struct lane *lane);
/* If it is closed and its task is not paused, tries again without the usual pause. */
void lane_open_soon(struct lane *lane);
/* Until it is told to open. All that is not acknowledged will be offered again. */
void lane_close(struct lane *lane);

/* Asks an open lane whether its store is still there. The ticket is served in `confirmations`. */
uint64_t lane_confirm(struct lane *lane);

/* The source could not give what a flight needs. */
void lane_fail_flight(struct flight *flight, int error);
