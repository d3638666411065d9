/*
 * Which directories lately left which keys. The listener lists a hinted directory only if its inode
 * is new at that key. One that goes and comes back, or whose successor gets its inode number, may
 * pass for unchanged, and then the feed must make up for the listing. One thread at a time.
 */
#pragma once

#include "controlplane/feed/watch_tree.h"

enum {
    DEPARTURES_KEPT_SECONDS = 300, /* at least; and at most twice that */
    DEPARTURES_MAX = 200000,       /* in that time */
};

enum arrival_doubt {
    DOUBT_NONE,
    DOUBT_ENTRIES, /* what it holds may be unknown */
    DOUBT_ALL,     /* and what it was known to hold may be gone */
};

struct departures {
    GHashTable *recent;
    GHashTable *older;
    int64_t turned;
};

void departures_init(struct departures *departures);
void departures_clear(struct departures *departures);

/* `watch` is NULL if the directory had none. `moved`: it took its entries along. */
void departures_note(struct departures *departures, const char *key, const struct watch *watch,
                     bool moved);
/* `watch` is at `key` now. `moved`: it may have been renamed to there. */
enum arrival_doubt departures_judge(const struct departures *departures, const char *key,
                                    const struct watch *watch, bool moved);

/* Forgets what is old. False if, for room, it forgot more than that. */
bool departures_age(struct departures *departures, int64_t now);
