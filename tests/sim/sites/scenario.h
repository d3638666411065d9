/* One run of the simulation, from a seed to a verdict. */
#pragma once

#include "tests/sim/sites/world.h"

/*
 * Returns whether all held. If not, prints the seed, what failed and the command that replays it;
 * so does a crash of the program. `world.digest` then stands for all that happened.
 */
bool scenario_run(uint64_t seed, bool tracing);
