/* A worker's share of a scan: some directories, listed and held against the catalog. */
#pragma once

#include "controlplane/feed/details.h"
#include "controlplane/feed/feed.h"
#include "controlplane/feed/sighting.h"

/* A directory that is yet to be listed, or listed further. */
struct unlisted {
    void *cursor;
    struct key_range *stretch; /* of a flat store; NULL for all */
    char key[];
};

struct survey {
    struct feed *feed;
    bool with_root;  /* look at the root itself too */
    GQueue unlisted; /* struct unlisted: what to list; afterwards what is left, deepest first */
    struct detail_plan details; /* of a flat store */
    GArray *keys;               /* the set that is wanted; NULL for all */
    const char *front; /* the last key of a listing that goes on, among the sightings'; or NULL */
    struct sightings sightings;
    uint64_t key_count; /* of all that was found */
    uint64_t key_sum;
};

struct unlisted *unlisted_new(const char *key);
struct unlisted *unlisted_of_stretch(const struct key_range *stretch);
void unlisted_free(struct unlisted *unlisted, struct store *store);

/* Lists about a page's worth of keys. Blocks. */
void survey_run(struct survey *survey);
