/* A worker's part in judging: look at the store, apply the rule, and stage what can be staged. */
#pragma once

#include "controlplane/replica/arrival.h"

/* Sets each arrival's `step` and op, or the op's error. Blocks. */
void examine(struct steward *steward, struct arrival *const *arrivals, size_t count);
