/* Turns a watcher's notices into hints. */
#pragma once

#include "controlplane/feed/watcher.h"

/* Takes every notice that was queued before the call, and returns how many it took. May block. */
unsigned notices_drain(struct watcher *watcher, int64_t now);
