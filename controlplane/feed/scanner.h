/* Finds a source's changes by listing all of it, in parallel. On its steward's thread. */
#pragma once

#include "controlplane/steward/state.h"

enum {
    SCAN_FAILURES_MAX = 1000
};

struct scan_failure {
    char *key;
    int error;
    uint64_t since; /* seconds since 1970 */
};

struct scan;

struct scanner {
    struct steward *steward;
    struct scan *scan; /* NULL between scans */
    struct rounds scans;
    uint64_t awaited; /* the latest ticket given out */
    struct timer timer;
    int64_t pause_after_failure;
    uint64_t last_scan;    /* when it ended: seconds since 1970, or 0 */
    GArray *failures;      /* struct scan_failure: what the last scan could not look at */
    uint64_t failures_cut; /* how many more there were than SCAN_FAILURES_MAX */
};

struct scanner *scanner_new(struct steward *steward);
void scanner_free(struct scanner *scanner);

/* Sees to a scan that begins after now, if the store is ready; if it is not, ends the scan. */
void scanner_request(struct scanner *scanner);
/* The same, giving a ticket that is served in `scans`. */
uint64_t scanner_await(struct scanner *scanner);

/* Could there be changes that a scan under way, or due, has yet to find? */
bool scanner_is_busy(const struct scanner *scanner);
