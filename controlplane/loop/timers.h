/* What passes between a loop and its timers, which know nothing of threads. */
#pragma once

#include "controlplane/loop/loop.h"

#define TIMERS_NEVER INT64_MAX

/* The loop keeps this sequence, and the timers fill it. */
GSequence *loop_timers(const struct loop *loop);

int64_t timers_next_due(const struct loop *loop);
/*
 * False if none was due at `now`. A turn keeps one `now`, so that a timer that starts itself again
 * runs in a later turn and cannot starve the mailbox.
 */
bool timers_expire_next(struct loop *loop, int64_t now);
