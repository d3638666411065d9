/* Work on a steward's thread that neither sends nor lands keys, such as a `verify`. */
#pragma once

#include "controlplane/steward/state.h"

struct sideline {
    const char *sender; /* the site that asked for it; NULL for an operator here */
    /* Must end it, and so call sideline_leave(). `reason` is printable. */
    void (*stop)(struct sideline *sideline, const char *reason);
    struct timer *wake; /* or NULL. Started after each check, flush, scan and sync of the store */
    GList in_steward;
};

void sideline_join(struct steward *steward, struct sideline *sideline);
void sideline_leave(struct steward *steward, struct sideline *sideline);

void sidelines_wake(struct steward *steward);
/* Stops those of senders that are not in `accept`. */
void sidelines_keep_only(struct steward *steward, GStrv accept);
void sidelines_stop(struct steward *steward, const char *reason);
