/* Asks for the status once a second on a thread of its own, so that a frozen daemon blocks no key.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

/* At most one is set, and it is the taker's. */
struct reading {
    json_t *status;
    GError *failure;
};

struct watcher;

/* Keeps no pointer. */
struct watcher *watcher_start(const char *home, const json_t *parameters);
/* Does not wait for a question that is under way. */
void watcher_stop(struct watcher *watcher);

/* The latest reading that was not yet taken. Waits for one until the monotonic `deadline`. */
struct reading watcher_take(struct watcher *watcher, int64_t deadline);
