/*
 * `spate wait`, for one store's tasks: check the root, flush the feed, scan if need be, let every
 * target drain the oplog as it then stands, give parked keys a fresh try, and have each target
 * confirm that its store is there.
 */
#pragma once

#include "controlplane/task/cascade_findings.h"
#include "controlplane/task/target.h"

struct barrier;

struct barrier_order {
    uint64_t wait;    /* the host's number, for barrier_cancel(); 0 if another store asked */
    const char *task; /* NULL for all */
    bool looks;       /* for changes that are not yet in the oplog */
    uint64_t round;   /* unless 0, each target is then asked to wait too; see cascade.h */
    /* Runs once, later. The findings are the failures, or NULL if it was cancelled. */
    void (*ended)(void *context, uint64_t wait, const struct findings *findings);
    void *context;
    const GArray *keys; /* the set in which it looks; NULL for all */
};

struct barrier *barrier_start(struct outflow *outflow, const struct barrier_order *order);
void barrier_abandon(struct barrier *barrier);

/* Adds what a barrier still waits for, here and beyond. */
void barrier_find_lag(const struct barrier *barrier, struct findings *lag);
/* Adds what one of the barriers has heard to lag beyond a target. */
void barriers_find_lag_beyond(const struct target *target, struct findings *lag);
/* Is this where the round set out from? */
bool barriers_began_round(const struct outflow *outflow, uint64_t round);

/* Ends with the host's `wait_ended`, unless it is cancelled. `task` and `keys` may be NULL for all.
 */
void barrier_begin(struct outflow *outflow, uint64_t wait, const char *task, const GArray *keys);
/* Such an `ended`, with the steward as its context. */
void barrier_tell_host(void *context, uint64_t wait, const struct findings *findings);
void barrier_cancel(struct outflow *outflow, uint64_t wait);

/* Has barriers_advance() run later in this turn. */
void barriers_wake(struct outflow *outflow);
/* The context is the outflow. */
void barriers_advance(void *context);

/* A key moved in the oplog. A wait for the old entry becomes one for the new. */
void barriers_follow(const struct target *target, uint64_t from, uint64_t to);

/* The target is about to be freed. */
void barriers_lose_target(struct outflow *outflow, const struct target *target, const char *reason);
