/* One task's way to one target: the master's end of the protocol. On the steward's thread. */
#pragma once

#include "controlplane/catalog/progress.h"
#include "controlplane/steward/exchange.h"
#include "controlplane/task/flight.h"
#include "controlplane/task/retry.h"
#include "controlplane/task/subtask.h"

enum target_state {
    TARGET_CLOSED,
    TARGET_OPENING, /* the slave has not yet said where to resume */
    TARGET_OPEN,
};

struct target {
    struct steward *steward;
    struct task *task;
    char *name;
    char *peer; /* NULL on this site */
    const char *store;
    uint64_t route;

    enum target_state state;
    struct exchange exchange;
    char *reason;      /* why it last closed; NULL once it is open */
    bool refused;      /* that was the slave's word, and no outage */
    uint64_t refusals; /* how often */
    struct timer opener;
    int64_t open_pause;
    struct timer pump;

    struct subtask history;
    struct flights flights;
    struct key_set parked;
    struct key_set superseded;
    struct retry retry;

    /* Parcels that are being filled, or wait for one that is; they are sent in order. */
    GQueue parcels;
    size_t parcel_cost;
    size_t offer_parcels;
    bool content_next; /* offers and content take turns */
    bool push;
    unsigned needless_pushes;
    size_t missed; /* bytes that left the share before it came to them, since its last hit */

    struct rounds confirmations;
    struct replica_report report;
    uint64_t done_keys;
    uint64_t done_bytes;
};

struct target *target_new(struct steward *steward, struct task *task, const char *name,
                          uint64_t route);
void target_free(void *target);

/* Has the target send what it can, later in this turn. */
void target_wake(struct target *target);
/* If it is closed, tries again without the usual pause. */
void target_open_soon(struct target *target);
void target_reopen(struct target *target);

/* Asks an open target whether its store is still there. The ticket is served in `confirmations`. */
uint64_t target_confirm(struct target *target);

/* The source could not give what a flight needs. */
void target_fail_flight(struct flight *flight, int error);

/* Is nothing on its way, and nothing left in the oplog? */
bool target_is_drained(const struct target *target);
