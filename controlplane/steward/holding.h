/*
 * In a cluster, the ranges of a source's keys that this member scans, catalogs and sends. Any other
 * steward's `holding` is NULL, which these calls take for one that has all keys, with every mark.
 * On the steward's thread. Sets are those of store/key_range.h.
 *
 * outflow_wake() follows each change.
 */
#pragma once

#include "controlplane/catalog/tenures.h"
#include "controlplane/steward/state.h"

/* No other key is ever minted or offered, whoever asks. */
bool holding_has(const struct holding *holding, const char *key);
/* The origin that a key which is held is minted with. */
struct origin holding_origin(const struct steward *steward, const char *key);

/* Of struct tenure; valid until something changes. `holding` is not NULL. */
const GArray *holding_tenures(const struct holding *holding);
/* A new set: what is held with all the marks `with`, and none of `without`. */
GArray *holding_keys(const struct holding *holding, unsigned with, unsigned without);
/* Gives enum tenure_mark to those of `keys` that are held. Durable with the next sync. */
void holding_mark(struct holding *holding, const GArray *keys, unsigned marks);
/* Takes marks off every tenure. */
void holding_unmark(struct holding *holding, unsigned marks);

/*
 * A new set: those of `keys` (NULL for all) that are held. It loses keys as they are given up, and
 * never regains them, so what was found out about it holds for the present tenures.
 */
GArray *holding_track(struct holding *holding, const GArray *keys);
/* Frees the set. */
void holding_untrack(struct holding *holding, GArray *tracked);

/* See engine_take_range(). The keys are held once their old records have been forgotten. */
void holding_take(struct holding *holding, const struct lease *lease);
/* See engine_give_up_range(). */
void holding_give_up(struct holding *holding, const struct key_range *keys, bool gently,
                     void (*done)(void *context), void *context);
/* See engine_suspend(). */
void holding_suspend(struct holding *holding, const char *reason);

/* Why no task may run, printable; or NULL. */
const char *holding_obstacle(const struct holding *holding);
/* Is all that is leased held, and all that is held leased? */
bool holding_is_settled(const struct holding *holding);
/* And is the catalog of just those keys, all of them scanned? `holding` is not NULL. */
bool holding_is_catalogued(const struct holding *holding);
bool holding_is_empty(const struct holding *holding);
/* Is any of these keys leased, and its first scan not over? */
bool holding_is_listing(const struct holding *holding, const struct key_range *keys);

/* False once the term of the member's leases has ended. */
bool steward_may_send(const struct steward *steward);

/* NULL unless the steward is a source's in a cluster. */
struct holding *holding_new(struct steward *steward);
void holding_free(struct holding *holding);
