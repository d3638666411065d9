/* Gives a file the attributes and xattrs of an op, changing only what differs. */
#pragma once

#include "controlplane/store/dir/node.h"

struct dressing {
    struct node node;
    struct attributes wanted;
    struct bytes xattrs; /* valid */
    bool privileged;
    bool fresh;  /* just staged: it has no xattrs, and nobody else can reach it */
    mode_t lent; /* owner's permissions that it must have for now, whatever is wanted */

    struct statx state; /* as it is, before the call and after */

    mode_t mode;              /* what it got, `lent` aside */
    struct timespec modified; /* what it got; if `state` differs, somebody has written since */
    unsigned dropped;
    bool is_half_done; /* it failed, and has changed something */
};

/* What cannot or may not be held is no error, and never leaves anybody more access. */
int dress(struct dressing *dressing);
