/* The list of what a replica has kept aside. The store's thread. */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/overwrite/rule.h"

struct conflict {
    const char *key;
    const char *kept_as;
    enum conflict_cause cause;
    uint64_t time; /* seconds since 1970 */
};

void conflict_add(struct catalog *catalog, const struct conflict *conflict);

/* The newest first, until `visit` returns false. */
void conflicts_visit(struct catalog *catalog,
                     bool (*visit)(void *context, const struct conflict *conflict), void *context);

/* The same for the first `count` that were added, of the total at most. */
void conflicts_visit_first(struct catalog *catalog, uint64_t count,
                           bool (*visit)(void *context, const struct conflict *conflict),
                           void *context);

/* Empties the list. */
void conflicts_clear(struct catalog *catalog);

const char *conflict_cause_text(enum conflict_cause cause);
