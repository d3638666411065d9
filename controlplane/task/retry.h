/*
 * A key that fails is parked, and so is all that comes beneath a parked directory. Parked keys are
 * tried again in passes: in the order of their names, so parents come first.
 */
#pragma once

#include "controlplane/feed/look.h"

struct target;

struct retry {
    struct rounds passes;
    bool running;
    bool again;       /* a pass was asked for during this one */
    bool listed;      /* every parked key has been taken up */
    bool passed_over; /* this pass left keys beneath a parked directory, */
    bool unparked;    /* and something has landed since it began */
    GPtrArray *page;
    char *after;
    struct look *look;
    int64_t began;
    int64_t pause;
    struct timer timer;
    uint64_t upsets;   /* times that a key was left parked for a cause that may well pass */
    uint64_t vanished; /* parked keys that turned out to be gone */
    int64_t logged;
};

void retry_init(struct target *target);
/* Sees to a pass that begins after now. The ticket is served in `passes`. */
uint64_t retry_request(struct target *target);
/* Moves a pass on; the target is open. */
void retry_advance(struct target *target);
/* The same without a ticket, later in this turn. */
void retry_soon(struct target *target);
void retry_cancel(struct target *target);

/* What is `routine` will most likely pass by itself, and is not logged. */
void retry_park(struct target *target, const char *key, const struct record *record,
                const char *reason, bool routine);
/* Parks a key that the target has had, and has it offered at once. */
void retry_offer_again(struct target *target, const char *key, const char *reason);
/* Parks the key if a directory above it is parked, and returns whether it did. */
bool retry_park_beneath(struct target *target, const char *key, const struct record *record);

void retry_unpark(struct target *target, const char *key);
/* The task no longer has anything to send for this key. */
void retry_unpark_vanished(struct target *target, const char *key);
