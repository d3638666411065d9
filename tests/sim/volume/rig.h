/* The whole simulated volume, for seeded runs and for directed tests. */
#pragma once

#include "tests/sim/volume/site.h"

/* As the plan says, in a world that has begun. */
void rig_begin(void);
void rig_end(void);

/* Any site that is served, or NULL. */
struct site *rig_served(void);
/* Runs for some events, so as to end while things are under way. */
void rig_run_briefly(unsigned events_max);
/* Runs until it holds, or fails the run. */
void rig_await(bool (*holds)(const void *context), const void *context, const char *what);
/* Does for each copy what its status asks of an operator, if anything. */
void rig_tend(void);
/* Tends them until one is served, the others follow it and all is silent, then compares them. */
void rig_settle(void);
