/*
 * The keys that a whole scan goes through: what is left to list and to sweep of them, and what the
 * catalog has of them. In a single daemon they are mostly all keys. On the steward's thread.
 */
#pragma once

#include "controlplane/feed/survey.h"

/* Of keys that are no tombstones. See struct catalog_totals. */
struct tally {
    uint64_t keys;
    uint64_t key_sum;
};

struct extent {
    struct steward *steward;
    GArray *keys;    /* loses what is given up */
    GArray *planned; /* the same, when the listings were last planned */
    bool is_partial; /* the catalog's totals do not speak of these keys alone */
    bool was_unknown;
    bool has_shrunk;
    GArray *unswept;

    /* A worker's while the job is out: */
    struct job job;
    GArray *untallied;
    struct tally tally;
    void (*tallied)(void *context);
    void *context;
};

/* Of those of a set of `keys` that are held. Adds a listing for each stretch to `unlisted`. */
struct extent *extent_new(struct steward *steward, const GArray *keys, GQueue *unlisted);
void extent_free(struct extent *extent);

bool extent_is_all_held(const struct extent *extent);

/* Adds the listings that have become necessary, if keys were given up. */
void extent_plan_again(struct extent *extent, GQueue *unlisted);
/* Ends a listing where its keys do now. False if none of them is left. */
bool extent_trim(const struct extent *extent, struct unlisted *listing);

/* Returns false once `tally` is complete; else goes on with it, and `tallied` runs later. */
bool extent_go_on_tallying(struct extent *extent, void (*tallied)(void *context), void *context);

void extent_begin_sweep(struct extent *extent);
/* The next page of the catalog's keys; it may be empty. NULL at the end. */
GPtrArray *extent_next_to_sweep(struct extent *extent);
