/*
 * Syncs a whole file system, and misses no failure of it.
 *
 * The kernel reports a failed write-back once to each descriptor that was open at the time, and to
 * a later one only if nobody has heard of it. So one descriptor stays open while any op is staged,
 * and failures are counted for all who share it. Any thread.
 */
#pragma once

#include <stdint.h>

struct sync_watch;

struct sync_watch *sync_watch_new(void);
void sync_watch_free(struct sync_watch *watch);

/*
 * Comes before the writes. `fd` is any open file there, which only the first member needs: -EBADF.
 * Gives the count of failures so far.
 */
int sync_watch_join(struct sync_watch *watch, int fd, uint64_t *failures);
void sync_watch_leave(struct sync_watch *watch);

/* For one who has joined. */
void sync_watch_sync(struct sync_watch *watch);

/* Counts something else that is as bad as a failed sync. */
void sync_watch_fail(struct sync_watch *watch, int error);

/* The latest failure, if there has been one since that count; else 0. */
int sync_watch_failure_since(struct sync_watch *watch, uint64_t failures);
