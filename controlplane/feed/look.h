/* A hint names a key; the store says what is true. */
#pragma once

#include "controlplane/feed/sighting.h"

struct look;

struct look_plan {
    unsigned flags; /* for what it mints: enum record_flag */
    bool all_names; /* see struct sightings */
    /* May be NULL. Sees each sighting first, and returns whether to mint it now. */
    bool (*consider)(void *context, const struct sighting *sighting, const struct record *known);
    void (*done)(void *context);
    void *context;
    bool is_sweep; /* of neighbouring keys, for those that are gone */
    /* Mints a new version of each key even if nothing has changed, or it was never there. */
    bool is_forced;
    bool keeps_order; /* or else many keys are sorted */
};

/* Looks at keys on a worker, and mints what is news. Takes a reference to `keys`. */
struct look *look_start(struct steward *steward, GPtrArray *keys, struct look_plan plan);
/* Nothing of the plan will be called. */
void look_cancel(struct look *look);

/*
 * Mints sightings. Keys that must be looked at again are added to `again`: those minted meanwhile,
 * and old names under which something else stands by now. Returns whether some are hidden
 * by a landing that is under way.
 */
bool look_mint(const struct sightings *sightings, const struct look_plan *plan, GPtrArray *again);
