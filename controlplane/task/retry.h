/* Parked keys are tried again in passes: in the order of their names, so parents come first. */
#pragma once

#include "controlplane/feed/look.h"
#include "controlplane/task/flight.h"

struct retry {
    struct rounds passes;
    bool running;
    bool again;  /* a pass was asked for during this one */
    bool listed; /* every parked key has been taken up */
    GPtrArray *page;
    char *after;
    struct look *look;
    int64_t began;
    int64_t pause;
    struct timer timer;
    bool met_change;   /* since the last pass began, a file changed while it was read */
    uint64_t vanished; /* parked keys that turned out to be gone */
    int64_t logged;
};

void retry_init(struct target *target);
/* Sees to a pass that begins after now. The ticket is served in `passes`. */
uint64_t retry_request(struct target *target);
/* Moves a pass on; the target is open. */
void retry_advance(struct target *target);
void retry_cancel(struct target *target);

void retry_park(const struct flight *flight, const char *reason);
