/*
 * How much of a member's ranges is gone: the held tombstones in its oplog, and an estimate of what
 * its next scan would add, from a look at a sample of its keys. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/membership.h"
#include "controlplane/steward/state.h"

/*
 * Counts tombstones from the number `first` on, or none if that is 0. Gives NULL until the member
 * knows what its ranges used to have, for which new ones must be scanned and their stock taken.
 */
struct loss_count *loss_count_start(struct steward *steward, uint64_t first);
void loss_count_free(struct loss_count *count);

/* False until it has ended well. */
bool loss_count_result(const struct loss_count *count, struct shortfall *result);
/* The source's server was away. */
bool loss_count_has_failed(const struct loss_count *count);
