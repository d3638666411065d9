/* One run of the simulation, from a seed to a verdict. */
#pragma once

#include "tests/sim/seeds.h"

extern const struct scenario sites_scenario;

/* Makes the plan's sites, runs the script, which starts them, and clears up. */
void scenario_perform(void (*script)(void));
/* Runs until all is quiet, and judges the outcome. */
void scenario_settle(void);
