/* What goes wrong, and what an operator does at bad moments. */
#pragma once

#include "tests/sim/volume/site.h"

/* One of the kinds that the plan has. */
void trouble_strike(void);
void troubles_end(void);
