/*
 * One scan, of a whole source or of some subtrees: list in parallel, and then find what is gone by
 * looking up the catalog's keys. What came is thus minted before what went, which is how renames
 * are found; and a directory that went is minted after all that was in it.
 */
#pragma once

#include "controlplane/feed/details.h"

enum {
    SCAN_FAILURES_MAX = 1000
};

struct scan_failure {
    char *key;
    int error;
    uint64_t since; /* seconds since 1970 */
};

struct scan_result {
    GArray *failures;          /* struct scan_failure: what could not be looked at */
    uint64_t failures_cut;     /* how many more there were than SCAN_FAILURES_MAX */
    uint64_t failures_ignored; /* and how many that no task cares about */
    bool needs_whole_scan;     /* to count what is gone, which was not minted */
};

typedef void scan_done_fn(void *context, const struct scan_result *result);

/*
 * A whole scan, of those of a set of `keys` that are held; only a flat store's may be less than
 * all. It passes over what is given up meanwhile. Unless its listing fails, it marks the rest
 * TENURE_SCANNED.
 */
struct scan *scan_ranges(struct steward *steward, const GArray *keys,
                         const struct detail_plan *details, scan_done_fn *done, void *context);
/* Lists the directories that `came`, and sweeps those that `went`, themselves last. */
struct scan *scan_subtrees(struct steward *steward, GHashTable *came, GHashTable *went,
                           scan_done_fn *done, void *context);
/* `done` will not run. */
void scan_abandon(struct scan *scan);
bool scan_has_ignored_failures(const struct scan *scan);

/* Are so many keys `gone`, of those that were looked for, that their deletes are to be held? */
bool scan_is_suspicious(uint64_t gone, uint64_t of);

GArray *scan_failures_new(void);
