/*
 * A change made at a site that could not hold some attribute says nothing of that attribute, so a
 * slave that has it keeps it. On a worker.
 */
#pragma once

#include "controlplane/replica/arrival.h"

#define INHERITED_KINDS                                                                    \
    (1U << DROPPED_OWNER | 1U << DROPPED_SETID | 1U << DROPPED_XATTR | 1U << DROPPED_ACL | \
     1U << DROPPED_MODE)

/*
 * Fills in a planned op from `key`, which has the ancestor that `held` records. Blocks. It fails
 * only where another try may succeed.
 */
int inherit(struct steward *steward, struct arrival *arrival, const char *key,
            const struct record *held);
