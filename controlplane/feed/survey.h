/* A worker's share of a scan: some directories, listed and held against the catalog. */
#pragma once

#include "controlplane/steward/state.h"

/* A directory that is yet to be listed, or listed further. */
struct unlisted {
    void *cursor;
    char key[];
};

struct survey {
    struct steward *steward;
    bool with_root;   /* look at the root itself too */
    GQueue unlisted;  /* struct unlisted: what to list; afterwards what is left, deepest first */
    GArray *news;     /* struct store_lookup: what differs from the catalog, or failed */
    uint64_t key_sum; /* of all that was found */
    GStringChunk *keys;
};

struct unlisted *unlisted_new(const char *key);
void unlisted_free(struct unlisted *unlisted, struct store *store);

void survey_init(struct survey *survey, struct steward *steward);
/* Lists about a page's worth of keys. Blocks. */
void survey_run(struct survey *survey);
/* `unlisted` must have been emptied. */
void survey_clear(struct survey *survey);
