/*
 * A bounded sample of a holding's records, from which its ranges are weighed and split. A record is
 * in it by its key's hash, and the larger its object, the likelier. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/membership.h"
#include "controlplane/steward/state.h"

struct census *census_new(struct steward *steward);
void census_free(struct census *census);

/* See catalog_observer_fn. */
void census_observe(struct census *census, const char *key, const struct record *after);
/* A listing has come to this key, and goes on. */
void census_note_front(struct census *census, const char *key);
/* After many keys have been forgotten: draws the sample anew if too little of it is left. */
void census_refresh(struct census *census);

/*
 * A new array of up to `most` keys that are no tombstones, spread evenly over all such keys. NULL
 * while the sample is being drawn.
 */
GPtrArray *census_pick_keys(const struct census *census, size_t most);

/* See engine_weigh_ranges() and engine_find_split(). */
struct range_load census_weigh(const struct census *census, const struct key_range *keys);
char *census_find_split(const struct census *census, const struct key_range *keys,
                        enum range_measure measure, double share);
