/*
 * Lands what is staged, many keys at a time: save the intent; sync it and the content; publish the
 * names; sync them; commit the catalog; sync it; acknowledge. Landings overlap.
 */
#pragma once

#include "controlplane/replica/arrival.h"

void landing_add(struct arrival *arrival);
/* Has landing_consider() run later in this turn, if anything is staged. */
void landing_wake(struct inflow *inflow);
/* Begins a landing, unless waiting a moment would make a larger one. */
void landing_consider(void *inflow);

/* Puts a change that is durable in the store into the catalog. */
void landing_log(struct steward *steward, const struct change *change);
/* Lists what a change kept aside, if anything, whether or not it then landed. */
void landing_log_conflict(struct steward *steward, const struct change *change);
