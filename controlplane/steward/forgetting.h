/*
 * Takes keys out of the catalog as if they had never been heard of, a slice at a time. That mints
 * nothing, so no target can take it for a delete. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

struct forgetting;

/* The forgetting is gone after the call. */
typedef void forgotten_fn(void *context, struct forgetting *forgetting);

/*
 * Of the records that a set of `keys` has now, and unless `family` is 0 only those minted for that
 * source. `done` may be NULL; it runs later, unless the steward stops first.
 */
struct forgetting *forgetting_start(struct steward *steward, const GArray *keys, uint64_t family,
                                    forgotten_fn *done, void *context);
/* The set that it has yet to go through. */
const GArray *forgetting_left(const struct forgetting *forgetting);
