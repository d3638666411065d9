/*
 * Gives up a replica's unsent changes: each is moved to `.spate/conflicts/`, asked for from the
 * masters, and only then forgotten, so that a run that is cut short can be made again. The store's
 * tasks must be held meanwhile. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

struct discard;

struct discard_result {
    uint64_t discarded; /* keys, the root left out */
    uint64_t kept_aside;
    uint64_t stuck;      /* could not be moved, and are still unsent */
    const char *failure; /* printable: the first of those, and why; or NULL */
};

/* `result` is valid during the call, after which the discard is gone. Not yet durable. */
typedef void discard_done_fn(void *context, const struct discard_result *result);

struct discard *discard_start(struct steward *steward, discard_done_fn *done, void *context);
/* `done` will not run. */
void discard_cancel(struct discard *discard);
