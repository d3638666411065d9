/* One look at some keys: at the source and at targets, all at the same time. */
#pragma once

#include "controlplane/verify/audit.h"

/* What one target showed. */
struct showing {
    struct party *party;
    const struct portrait *portraits; /* NULL if the party has failed */
    uint64_t settled;                 /* the task's cursor before the look */
};

struct inquiry_plan {
    struct sheet *keys;   /* SHEET_LOOK, with outlines */
    struct sheet *source; /* SHEET_PORTRAITS: what is known so far. See below */
    struct party *only;   /* NULL for all that are live */
    /* If not NULL: the name of each key at `only`, or NULL. Needed only during inquiry_start(). */
    const char *const *names;
    /* For each party that was asked. The sheets are freed after `ended`, which may be NULL. */
    void (*shown)(const struct inquiry_plan *plan, const struct showing *showing);
    void (*ended)(struct audit *audit);
    void *context;
    uint64_t bytes;
};

/*
 * A source's portrait is completed from its item. With SHEET_CLOSELY, and in a bucket, the key is
 * looked up anew, and a whole portrait is kept if its fingerprint still holds, unless it is of a
 * short file in a tree.
 */
void inquiry_start(struct audit *audit, const struct inquiry_plan *plan);

/* Adds a key to a plan's sheets. */
void inquiry_add(struct inquiry_plan *plan, const char *key, const struct portrait *source);
struct inquiry_plan inquiry_plan(const struct audit *audit, unsigned flags);
/* Enough for one job: by count, or by the bytes to hash. */
bool inquiry_is_full(const struct inquiry_plan *plan);
