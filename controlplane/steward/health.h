/* Is the store's root there, and has a replica been put in order since the last crash? */
#pragma once

#include "controlplane/steward/state.h"

void health_start(struct steward *steward);
void health_stop(struct steward *steward);

/* Checks now. The ticket is served in `health.checks`; the state is then ready or missing. */
uint64_t health_check(struct steward *steward);

/* Any store error may be passed; one that speaks of the root causes a check. */
void health_note_error(struct steward *steward, int error);

/* What was published may not be durable: takes nothing more until the store is recovered. */
void health_demand_recovery(struct steward *steward);
