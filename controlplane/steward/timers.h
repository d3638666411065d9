/* What passes between a loop and its timers, which know nothing of threads. */
#pragma once

#include "controlplane/steward/loop.h"

#define TIMERS_NEVER INT64_MAX

/* The loop keeps this sequence, and the timers fill it. */
GSequence *loop_timers(const struct loop *loop);

int64_t timers_next_due(const struct loop *loop);
void timers_expire_due(struct loop *loop);
