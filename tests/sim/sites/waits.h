/* What a `wait` reports must survive a power cut at each target. */
#pragma once

#include "tests/sim/sites/site.h"

void waits_begin(struct site *site);
/* At every site, when the users have finished. */
void waits_begin_in_calm(void);
/* Once all is quiet: none of those may have failed for a key that then landed by itself. */
void waits_check_complaints(void);
/* A steward's `wait_ended`. */
void waits_ended(void *daemon, uint64_t wait, const char *failure);
