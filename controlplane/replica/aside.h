/* Moves keys of an accepting store to `.spate/conflicts/`. On the steward's thread. */
#pragma once

#include "controlplane/overwrite/rule.h"
#include "controlplane/steward/state.h"

struct aside;

struct aside_key {
    const char *key;
    struct item expected; /* a key that holds anything else by now stays, with -ESTALE */
    int error;            /* the outcome: 0 or the store's */
};

/* `keys` is valid during the call. What has no error is gone, durably, and listed as a conflict. */
typedef void aside_done_fn(void *context, const struct aside_key *keys, size_t count);

/*
 * Copies `keys`: a few thousand at most. Children go before their parents, whatever the order. A
 * directory is removed if it is empty by then, and else stays, with -ENOTEMPTY. The keys' records
 * are the caller's business.
 */
struct aside *aside_start(struct steward *steward, const struct aside_key *keys, size_t count,
                          enum conflict_cause cause, aside_done_fn *done, void *context);
/* `done` will not run, but the keys may still go, and are then listed. */
void aside_cancel(struct aside *aside);
