/* What this member's engine holds of one source, made to follow the map. Control thread. */
#pragma once

#include "controlplane/cluster/leases/dealer.h"
#include "controlplane/cluster/leases/inquest.h"

struct portion {
    struct engine *engine;
    struct dealer *dealer; /* NULL once that has stopped */
    uint64_t store;
    GArray *leases;     /* struct lease, in order: what the engine has been given */
    unsigned giving_up; /* calls to the engine that are not done yet */
    bool is_new;        /* the catalog may have ranges from before the daemon started */

    /* For portion_plan.h. */
    struct report report;
    struct pace pace;
    struct inquest inquest;
    uint64_t confirmed_epoch; /* ranges up to this one have been seen in sync */
    int64_t baulked_ms;       /* when it last had nothing that it could give */
    int64_t ran_ms;           /* when the store was last seen running */
};

struct portion *portion_new(struct engine *engine, struct dealer *dealer, uint64_t store);
/* Only when no give-up is under way, or the engine has stopped. */
void portion_free(struct portion *portion);

/* Whether the member holds the range, and is not handing it on. */
static inline bool portion_keeps(const struct site_view *view, const struct range *range)
{
    return site_view_is_ours(view, range) && !range->heir;
}

/* Gives up what is lost and, when that is done, takes what is new. True once both are. */
bool portion_follow(struct portion *portion, const struct site_view *view,
                    const struct source *source, bool gently);

bool portion_has_start(const struct portion *portion);
