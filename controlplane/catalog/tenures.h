/* The ranges that a member of a cluster has catalogued of a source, and under which leases. */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/store/lease.h"

/* These numbers are stored. */
enum tenure_mark {
    TENURE_SCANNED = 1 << 0, /* once, to the end */
    TENURE_STOCKED = 1 << 1, /* targets have named what they hold of it and were not offered */
    /* Not stored. It was found at the start, and its lease has yet to be confirmed. */
    TENURE_DORMANT = 1 << 2,
};

struct tenure {
    struct lease lease;
    unsigned marks;
};

/* A list of tenures is a GArray of them that are in order, and do not overlap. */
GArray *tenures_new(void);

static inline struct tenure *tenure_at(const GArray *tenures, guint index)
{
    return &g_array_index(tenures, struct tenure, index);
}

/* NULL if none has the key. */
const struct tenure *tenures_find(const GArray *tenures, const char *key);
/* A new set: the keys of those that have all the marks `with`, and none of `without`. */
GArray *tenures_keys(const GArray *tenures, unsigned with, unsigned without);

/* Takes the keys out, and returns a new list of what was there. */
GArray *tenures_cut(GArray *tenures, const struct key_range *keys);
/* Puts in a copy, in place of whatever had its keys. Neighbours that are alike become one. */
void tenures_put(GArray *tenures, const struct tenure *tenure);

/* These two on the store's thread. All that are loaded are dormant. */
GArray *tenures_load(struct catalog *catalog);
void tenures_save(struct catalog *catalog, const GArray *tenures);
