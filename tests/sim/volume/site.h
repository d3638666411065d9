/* A host for one copy: it opens the real mirror, gives it turns and ticks, and crashes. */
#pragma once

#include "controlplane/volume/mirror.h"
#include "tests/sim/volume/drive.h"

struct task {
    struct mirror_target *target; /* NULL while it is paused */
    struct line *line;
    int64_t next_try;
    enum mirror_target_state state; /* at the last look */
};

struct site {
    unsigned index;
    char name[2];
    struct drive drive;
    bool is_primary; /* as configured */
    bool is_paused;  /* the tasks to it */

    struct mirror *mirror; /* NULL while it is down */
    struct mirror_host host;
    struct mirror_status status; /* at the last look, without its reason */
    struct task tasks[COPIES_MAX];
    bool needs_turn;
    bool is_closing;
    bool is_closed;
    bool has_closed_cleanly;
    bool has_crashed;      /* and has not been served or connected since */
    bool has_been_in_sync; /* ever */
    bool stays_down;
};

struct sites {
    struct site at[COPIES_MAX];
    struct chunk_pool *pool;
    int64_t last_activity; /* of a disk or a line */
    unsigned aimed_crashes;
    uint64_t image_operations;
};

extern struct sites sites;

void sites_begin(void);
void sites_end(void);

/* NULL, or why the mirror did not open. The caller frees it. */
char *site_try_start(struct site *site);
void site_start(struct site *site);
/* Unless it `stays_down`, it starts again a while after each of these. */
void site_stop(struct site *site);
void site_crash(struct site *site, bool cuts_power);

/* After each call into the mirror: ends its turn, now or soon, and has it judged. */
void site_called(struct site *site);
/* Takes up a change of the tasks. */
void sites_configure(void);
unsigned site_min_copies(const struct site *site);

static inline bool site_is_up(const struct site *site)
{
    return site->mirror && !site->is_closing;
}

static inline struct site *site_drawn(void)
{
    return &sites.at[roll_below(plan.copies)];
}
