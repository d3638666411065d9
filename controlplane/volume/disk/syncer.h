/*
 * Syncs one file through the ring, one call at a time: of two at once the kernel tells only one of
 * a failure. It also forgets the pages that it could not write, so a failure is final.
 */
#pragma once

#include "controlplane/volume/disk.h"
#include "controlplane/volume/ring.h"

struct syncer {
    struct ring *ring;
    int fd;
    int failure;
    struct ring_completion completion;
    GQueue running; /* operations */
    GQueue waiting;
};

/* Operations that arrive during a sync share the next. */
void syncer_submit(struct syncer *syncer, struct disk_operation *operation);
/* Accepts 0. */
void syncer_fail(struct syncer *syncer, int error);
