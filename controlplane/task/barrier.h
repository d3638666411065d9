/*
 * `spate wait`, for one store's tasks: check the root, flush the feed, scan if need be, let every
 * target drain the oplog as it then stands, give parked keys a fresh try, and have each target
 * confirm that its store is there.
 */
#pragma once

#include "controlplane/task/target.h"

/* Ends with the host's `wait_ended`, unless it is cancelled. `task` may be NULL for all. */
void barrier_begin(struct outflow *outflow, uint64_t wait, const char *task);
void barrier_cancel(struct outflow *outflow, uint64_t wait);

/* Has barriers_advance() run later in this turn. */
void barriers_wake(struct outflow *outflow);
/* The context is the outflow. */
void barriers_advance(void *context);

/* A key moved in the oplog. A wait for the old entry becomes one for the new. */
void barriers_follow(const struct target *target, uint64_t from, uint64_t to);

/* The target is about to be freed. */
void barriers_lose_target(struct outflow *outflow, const struct target *target, const char *reason);
