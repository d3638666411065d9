/* What a seed decides before the run: the sites, their tasks, who writes, and what goes wrong. */
#pragma once

#include "tests/sim/sites/tally.h"

enum {
    SITES_MAX = 6
};

enum role {
    ROLE_SOURCE,
    ROLE_REPLICA,
    ROLE_WRITABLE,
};

enum writers {
    WRITERS_LONE,
    WRITERS_IN_TURN, /* each begins when the last one's changes have settled */
    WRITERS_AT_ONCE,
};

/* Each is on in some runs only. That makes rare things common, and most failures small. */
enum feature {
    WITH_DELETES, /* they travel */
    WITH_REMOVALS,
    WITH_DIRECTORIES,
    WITH_RENAMES,
    WITH_CHMODS,
    WITH_HARD_LINKS,
    WITH_SYMLINKS,
    WITH_LARGE_FILES,
    WITH_AIMED_WRITES,
    WITH_HAND_MADE,
    WITH_PARTITIONS,
    WITH_WRONG_CLOCKS,
    WITH_CRASHES,
    WITH_LOST_STATE,
    WITH_POOR_FEEDS,
    WITH_WAITS,
    FEATURES,
};

struct plan {
    const char *shape;
    int sites;
    enum role roles[SITES_MAX];
    bool sends[SITES_MAX][SITES_MAX];   /* [master][slave] */
    bool reaches[SITES_MAX][SITES_MAX]; /* by any number of tasks; each site reaches itself */
    enum writers writers;
    unsigned features;
    int64_t slowest_job;
    int64_t slowest_message;
    int64_t slowest_hint;
    int64_t longest_pause; /* between a user's changes */
    unsigned changes;
};

extern struct plan plan;

static inline bool plan_has(enum feature feature)
{
    return plan.features >> feature & 1;
}

void plan_draw(void);
/* Draws only the speeds. */
void plan_follow(const struct plan *given);
/* One line. The caller g_free()s it. */
char *plan_describe(void);
