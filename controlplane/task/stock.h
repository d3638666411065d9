/*
 * What a cluster's member does toward one target for keys that it has newly leased.
 *
 * It tells the target its *titles*, which fence off earlier leases. It *surveys* what the target
 * has, so as not to read and push that. Once the keys are scanned and offered, it *takes stock*: of
 * the family's keys that the target names, those that the source lacks are the *surplus*. They were
 * deleted while nobody held them, or under a lease that ended before the delete was sent. For a
 * task that is only live it first *recalls* the cluster's events: see recall.h.
 *
 * A tenure is marked TENURE_STOCKED when that is done for all targets; until then a restart begins
 * it again. On the steward's thread. Outside a cluster a target's `stock` is NULL, which every call
 * takes.
 */
#pragma once

#include "controlplane/overwrite/message.h"
#include "controlplane/steward/state.h"

struct target;

/* With a new route, as of a new task or filter, stock is owed of all keys. */
struct stock *stock_new(struct target *target, bool is_new_route);
void stock_free(struct stock *stock);

/* Something that it may be waiting for has changed. */
void stock_wake(struct stock *stock);
/* The history's lane, which carries all of this, has closed. */
void stock_lose_lane(struct stock *stock);
/* Returns false for nonsense. */
bool stock_hear(struct stock *stock, const struct note *note);
/* After a failure, tries again without the pause. */
void stock_try_soon(struct stock *stock);
/* An operator has asked for a scan of the source, which a bucket of this site is to have too. */
void stock_rescan(struct stock *stock);

/* Is the target likely to have this version's content from an earlier holder? */
bool stock_may_have(const struct stock *stock, const char *key, const struct record *record);
/* Of all that has been scanned. What it has found is then in the oplog. */
bool stock_is_taken(const struct stock *stock);
/* Why the last try failed; NULL if it did not, or a server was away. */
const char *stock_failure(const struct stock *stock);
