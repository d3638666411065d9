/* What must hold once the sites have come to rest. Every site must be up. */
#pragma once

#include <stdint.h>

/*
 * Fails unless each slave holds what its masters hold, as far as the tasks allow, and no message
 * has been sent since `quiet_since` but for a key that cannot land.
 */
void verdict_check(int64_t quiet_since);

/* Prints every tree beside its catalog. */
void verdict_print_trees(void);
