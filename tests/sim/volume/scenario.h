/* One run of the simulation, from a seed to a verdict. */
#pragma once

#include "tests/sim/seeds.h"

extern const struct scenario volume_scenario;
