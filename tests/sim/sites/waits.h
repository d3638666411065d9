/* What a `wait` reports must survive a power cut at each target. */
#pragma once

#include "tests/sim/sites/site.h"

void waits_begin(struct site *site);
/* A steward's `wait_ended`. */
void waits_ended(void *daemon, uint64_t wait, const char *failure);
