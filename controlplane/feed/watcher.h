/*
 * One queue of notices and the directories that it watches, from a start until the root or its
 * mounts change. It holds no descriptor in the tree. Calls may block; one thread at a time.
 *
 * A notice is never trusted to say where a directory is: notices are late, and fanotify folds them.
 * It only says which key to look at, and a watch is put at the key where it was last seen to be.
 */
#pragma once

#include "controlplane/feed/debouncer.h"
#include "controlplane/feed/departures.h"
#include "controlplane/feed/fresh_names.h"

#include <time.h>

enum {
    WATCHER_DIRECTORIES_MAX = 4 * 1000 * 1000,
    WATCHER_DENIED_MAX = 4096,
};

struct watcher {
    const struct notifier *notifier;
    int queue;
    char *location;
    struct timespec started; /* by the clock that stamps files */
    struct watch_tree tree;
    struct departures departures;
    struct fresh_names fresh_names;
    struct debouncer *debouncer; /* borrowed */
    GHashTable *denied;          /* keys of directories that could not be read */
    GHashTable *mounts;          /* each mount that has watches, to the first key seen on it */
    uint32_t overflows;
    uint64_t strays; /* notices about directories that are not, or no longer, in the tree */
    int refusal;     /* why the last watch was refused */
    bool too_many;   /* there are over WATCHER_DIRECTORIES_MAX */

    /* For its owner to act on. */
    bool gap;
    bool overflow;
    bool met_mount; /* the mount table may hold news */
    bool broken;    /* only a new watcher can go on */
    int unfit;      /* why that one needs another notifier; or 0 */
};

/* Watches the root. */
int watcher_new(const struct notifier *notifier, const char *location, struct debouncer *debouncer,
                struct watcher **made);
void watcher_free(struct watcher *watcher);

/* An O_PATH descriptor of the directory at `key`. */
int watcher_open(struct watcher *watcher, const char *key);
/* Makes the tree agree with what is at `key` now. NULL unless that is a watched directory. */
struct watch *watcher_look(struct watcher *watcher, const char *key);
/* The same, before the listener lists it. */
void watcher_prepare(struct watcher *watcher, const char *key);
/* Ends the watches that were retired before this round. */
void watcher_reap(struct watcher *watcher);

/* These set `broken` if the root, or a mount, is not the one that is watched. */
void watcher_check_root(struct watcher *watcher);
void watcher_check_mounts(struct watcher *watcher);

/* Why some directories have no watch, for the caller to g_free(); or NULL. */
char *watcher_reason(const struct watcher *watcher);
