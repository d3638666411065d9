/* Follows a store's feed: looks at what it hints, in order. On the steward's thread. */
#pragma once

#include "controlplane/feed/backlog.h"
#include "controlplane/feed/subscription.h"

struct follower *follower_new(struct steward *steward, const struct store_config *store);
void follower_free(struct follower *follower);

/* Opens the feed and has the store scanned, or closes it, as the steward's state now demands. */
void follower_store_changed(struct follower *follower);
bool follower_is_following(const struct follower *follower);
bool follower_sees_all(const struct follower *follower);
/* Is an outside feed being heard? A gap follows when that changes. */
bool follower_is_live(const struct follower *follower);
/* Is its feed one that goes on from a position? Until one has opened, of the one before. */
bool follower_has_oplog(const struct follower *follower);
/* Are there hints that have not been minted yet? */
bool follower_is_busy(const struct follower *follower);

/* As if the feed had hinted it. */
void follower_hint(struct follower *follower, const char *key);
/* The same for an array of keys, which it takes over. */
void follower_hint_all(struct follower *follower, GPtrArray *keys);
/* NULL unless it is following a flat store, and can take more keys. Valid in this turn. */
struct feed *follower_feed_with_room(const struct follower *follower);
/* After that: hints keys, and tells when they are minted. See glances_add(). */
void follower_look(struct follower *follower, const GPtrArray *keys, glanced_fn *done,
                   void *context);
/* A directory has landed. With the next hint it is watched, and listed for what users put in it. */
void follower_adopt_directory(struct follower *follower, const char *key);
/* Something has landed in a directory's place. A user may have just taken that, keys and all. */
void follower_sweep_directory(struct follower *follower, const char *key);

/* A ticket that is served once all that the feed has seen until now is minted. */
uint64_t follower_flush(struct follower *follower);
bool follower_has_flushed(const struct follower *follower, uint64_t ticket);
/* After that: a scanner's ticket for whatever the feed may have missed. It scans only if it must.
 */
uint64_t follower_await_scan(struct follower *follower);
/* The same, scanning no more than a set of keys. */
uint64_t follower_await_scan_within(struct follower *follower, const GArray *keys);

struct feed_state follower_state(const struct follower *follower, uint64_t *overflows);
const struct feed_counts *follower_counts(const struct follower *follower);
struct backlog_size follower_backlog(const struct follower *follower);

/* Keeps the feed open for workers. */
struct feed_hold *follower_hold_feed(struct follower *follower);
