/*
 * The engine of one member of a cluster. A source then runs only for the ranges of its keys that
 * the member has leased, and begins with none. `store` is a source's id. Calls: control thread.
 * Leases outlast the restart of a store, and go when it is removed. After the daemon's, a source
 * sends nothing until each range in its catalog has been taken again or given up.
 */
#pragma once

#include "controlplane/engine.h"
#include "controlplane/steward/membership.h"

/* Comes before the first engine_apply(). */
void engine_enlist(struct engine *engine, const struct membership *membership);

/*
 * What the catalog has of these keys from a lease with the same `since` is kept. Anything else of
 * them is forgotten, and they are scanned. Keeps no pointer.
 */
void engine_take_range(struct engine *engine, uint64_t store, const struct lease *lease);

/*
 * Gives up any part of what is held, and forgets it. Nothing new of it starts. What is on its way
 * lands if `gently`, within a bound of a few seconds, and is withdrawn otherwise. `done` may be
 * NULL; it runs once, later, when the targets have answered for all these keys, or their
 * streams are closed: a write that had begun by then may still land.
 */
void engine_give_up_range(struct engine *engine, uint64_t store, const struct key_range *keys,
                          bool gently, void (*done)(void *context), void *context);

/*
 * With a `reason`, which status shows, all tasks stop, and waits go on waiting. NULL ends that.
 * Ranges and the catalog stay as they are. It may be called long after the term has ended.
 */
void engine_suspend(struct engine *engine, const char *reason);

/* These two are quick, whatever the number of keys. False or NULL while the store is not running.
 */
bool engine_weigh_ranges(struct engine *engine, uint64_t store, const struct key_range *ranges,
                         size_t count, struct range_load *loads);

/* What this member can reach: 0 unless the source is ready, and one more for each open target. */
unsigned engine_count_reach(struct engine *engine, uint64_t store);

/*
 * A bound strictly inside `keys` below which lies about `share` of them, to be g_free()d: short,
 * valid UTF-8. NULL if there is none.
 */
char *engine_find_split(struct engine *engine, uint64_t store, const struct key_range *keys,
                        enum range_measure measure, double share);

/*
 * A `ticket` other than 0 asks how much of what is held is gone: call again with the same one until
 * that is counted. Gives zeros while the store is not running.
 */
struct deletes_review engine_review_deletes(struct engine *engine, uint64_t store, uint64_t ticket);
/* `up_to` is an earlier `unjudged_to`. Those that are not held go ahead. */
void engine_judge_deletes(struct engine *engine, uint64_t store, uint64_t up_to, bool are_held);

/*
 * As engine_wait(), for those of a set of `keys` that are held now: no others are scanned. `done`
 * is also given the set that it vouches for, which lacks what was given up meanwhile, and is valid
 * during the call.
 */
struct engine_wait *
engine_wait_within(struct engine *engine, const char *task, bool cascade, const GArray *keys,
                   void (*done)(void *context, const char *failure, const GArray *covered),
                   void *context);

/* A new set: what is held now. */
GArray *engine_held_keys(struct engine *engine, uint64_t store);
