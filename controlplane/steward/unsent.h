/* Changes that were made in this store, and that no target has. On the steward's thread. */
#pragma once

#include "controlplane/steward/state.h"

enum delivery {
    DELIVERY_NONE_DUE, /* a target has it, or it is not this store's own */
    DELIVERY_PENDING,  /* a task will send it */
    DELIVERY_WITHHELD, /* a delete, where the tasks that cover its key send none */
    DELIVERY_STRANDED, /* no task covers it */
};

typedef void unsent_visitor_fn(void *context, const char *key, const struct record *record,
                               enum delivery delivery);

/*
 * Goes through a slice of the oplog from `*next` on, and moves that past it. `visit` sees what is
 * unsent, and must not change the catalog. Returns whether more may follow.
 */
bool unsent_visit_slice(struct steward *steward, uint64_t *next, unsent_visitor_fn *visit,
                        void *context);

/*
 * Before a replica is promoted: only what it mints from now on can count as unsent. What it minted
 * in an earlier term may have left by a task that is gone, and was dealt with when that ended.
 */
void unsent_begin_term(struct catalog *catalog);
