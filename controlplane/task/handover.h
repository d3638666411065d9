/* Brings the flights of keys that were given up to an end. On the steward's thread. */
#pragma once

#include "controlplane/task/lane.h"

/*
 * If `gently`, what has begun to travel gets a few seconds to land, and the lanes stay open for the
 * other keys. `done` may be NULL; it runs once, later, at the latest when the steward stops.
 */
void handover_start(struct outflow *outflow, const GArray *keys, bool gently,
                    void (*done)(void *context), void *context);

/* Comes before a lane sends: withdraws what the slave has asked for and is no longer to have. */
void handovers_tend(struct lane *lane);
