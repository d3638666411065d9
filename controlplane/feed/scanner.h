/*
 * Decides when a source is scanned, and which of its keys. Those of a directory always go together.
 * On its steward's thread. Sets are those of store/key_range.h; NULL is all that is held.
 */
#pragma once

#include "controlplane/feed/scan.h"
#include "controlplane/store/key_range.h"

struct scanner {
    struct steward *steward;
    GQueue running; /* these two of struct pass; within each, no two share a key */
    GQueue pending;
    struct rounds scans; /* a pass has its number from when it is asked for */
    uint64_t awaited;    /* passes up to this one must not be begun again */
    uint64_t whole;      /* with this one all keys will have been scanned; or 0 */
    uint64_t finished;
    uint64_t periodic; /* how often its time has come */

    /* Of a bucket. A pass that begins takes its keys out of these, and puts them back if it fails.
     */
    GArray *unsure;         /* stored: even a feed that goes on from its position leaves them so */
    GArray *details_wanted; /* the next scan of these looks at every object */
    GArray *details_missed; /* one such makes up for what the feed has missed */
    uint64_t details_phase;

    struct timer timer;
    int64_t rested_since; /* the end of the last scan of all keys */
    int64_t heard_at;     /* when an outside oplog was last known to be live */
    int64_t retry_at;
    int64_t pause_after_failure;
    uint64_t last_scan; /* as `rested_since`, in seconds since 1970, or 0 */
    GArray *failed;     /* the keys whose last scan had `failures` */
    GArray *failures;   /* as in struct scan_result */
    uint64_t failures_cut;
    bool ignored_failures;
};

struct scanner *scanner_new(struct steward *steward);
void scanner_free(struct scanner *scanner);

/* The follower has begun to follow, or has ceased. What was under way is begun again later. */
void scanner_resume(struct scanner *scanner);
void scanner_suspend(struct scanner *scanner);

/* Sees to a scan that begins after now, as soon as the store can be scanned. */
void scanner_request(struct scanner *scanner, const GArray *keys);
/* The feed may have missed changes: the same, and it is still owed after a crash. */
void scanner_owe(struct scanner *scanner, const GArray *keys);
/* A look among these keys has failed, and no task cares. A new task, or a restart, scans them. */
void scanner_ignore_failure(struct scanner *scanner, const GArray *keys);
/* A ticket, served in `scans`, for all the scans that have been requested. */
uint64_t scanner_await_needed(struct scanner *scanner);
/* Requests a scan of all keys, and gives such a ticket. */
uint64_t scanner_await(struct scanner *scanner);

/* The next scan of a bucket is to look at every object, for what a listing does not tell. */
void scanner_want_details(struct scanner *scanner);
/* The same for some keys; or for those of them alone whose events the feed may have missed. */
void scanner_want_details_of(struct scanner *scanner, const GArray *keys, bool only_missed);

/* After the holding has grown or shrunk. A range that is taken is scanned, and alone. */
void scanner_take(struct scanner *scanner, const struct key_range *range);
void scanner_give_up(struct scanner *scanner, const struct key_range *range);

/* The tasks have changed, and with them what failures matter. */
void scanner_tasks_changed(struct scanner *scanner);

/* Could there be changes that a scan under way, or due, has yet to find? */
bool scanner_is_busy(const struct scanner *scanner);
