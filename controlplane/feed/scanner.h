/* Decides when a whole source is scanned. On its steward's thread. */
#pragma once

#include "controlplane/feed/scan.h"

struct scanner {
    struct steward *steward;
    struct scan *scan; /* NULL between scans */
    int64_t began;
    struct rounds scans;
    uint64_t needed;  /* until this scan has ended, something may be unknown */
    uint64_t awaited; /* this one must not be begun again */
    uint64_t finished;
    /* Of a bucket: each is a ticket. */
    uint64_t details_needed; /* until this scan has ended, each looks at every object */
    uint64_t details_missed; /* one such, from this on, makes up for what the feed has missed */
    uint64_t details_phase;
    struct timer timer;
    int64_t pause_after_failure;
    uint64_t last_scan; /* when it ended: seconds since 1970, or 0 */
    GArray *failures;   /* and its struct scan_result */
    uint64_t failures_cut;
    bool ignored_failures;
};

struct scanner *scanner_new(struct steward *steward);
void scanner_free(struct scanner *scanner);

/* Sees to a scan that begins after now, if the store can be scanned; if not, ends the scan. */
void scanner_request(struct scanner *scanner);
/* The same, giving a ticket that is served in `scans`. */
uint64_t scanner_await(struct scanner *scanner);
/* The next scan of a bucket is to look at every object, for what a listing does not tell. */
void scanner_want_details(struct scanner *scanner);
/* A ticket for all the scans that have been requested, and no new one. */
uint64_t scanner_await_needed(struct scanner *scanner);

/* The tasks have changed, and with them what failures matter. */
void scanner_tasks_changed(struct scanner *scanner);

/* Could there be changes that a scan under way, or due, has yet to find? */
bool scanner_is_busy(const struct scanner *scanner);
