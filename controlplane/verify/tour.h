/*
 * Goes through a store's directories on a worker, a little ahead of its owner, who says which to
 * enter. The deepest go first, so its memory follows the tree's depth and not its size. On the
 * steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

struct tour;

/*
 * The root is entered already. `wake` is started when there is more to take, or the end. Of a
 * flat store it shows only the set `keys`, unless that is NULL.
 */
struct tour *tour_start(struct steward *steward, struct timer *wake, bool types_only,
                        const GArray *keys);
void tour_free(struct tour *tour);

void tour_enter(struct tour *tour, const char *directory);

/*
 * The next key, valid until tour_pass(); or NULL if none is ready. One with an error is a
 * directory that could not be listed to its end. One that could not be looked at is ITEM_ABSENT.
 */
const struct store_lookup *tour_peek(struct tour *tour);
void tour_pass(struct tour *tour);

/* Has all that was entered been listed and passed? */
bool tour_is_over(const struct tour *tour);
