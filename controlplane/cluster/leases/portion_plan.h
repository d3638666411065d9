/* Weighs a member's ranges of one source, and turns the rules of sharing.h into a new map. */
#pragma once

#include "controlplane/cluster/leases/portion.h"

/* In the control thread's turn. Sets the portion's report, and the source's proposal. */
void portion_plan(const struct site_view *view, struct source *source);
