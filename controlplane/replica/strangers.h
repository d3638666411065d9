/*
 * Objects in a bucket that its catalog has not heard of. Where none are expected, a new small
 * object is put without a look first: the server refuses it if one is there. Any thread.
 */
#pragma once

#include "controlplane/replica/arrival.h"

/* Expects them in a bucket that is not empty before its first copy is whole. Blocks. */
void strangers_look_first(struct steward *steward, bool is_whole);

/* Looks at the arrivals' keys, but takes some for absent, and says so in `is_presumed`. Blocks. */
void strangers_stat(struct steward *steward, struct arrival *const *arrivals,
                    struct store_lookup *lookups, size_t count);

/* A put has met one. */
void strangers_expect(struct steward *steward);
