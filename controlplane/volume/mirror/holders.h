/*
 * A primary's stored list of which replica holds which flushes. With it, a primary that has been
 * replaced can tell whether its successor lacks any, though it stored nothing for each flush.
 */
#pragma once

#include "controlplane/volume/mirror/copy.h"

/* The target has reached this copy. */
void holders_meet(struct mirror_target *target, uint64_t copy);
/* After an ack from a target that is in sync. */
void holders_update(struct mirror_target *target);
/* Before anything is answered: those that the answer does not wait for are out. */
void holders_put_out_absent(struct mirror *mirror);
/* NULL if the target has never been reached. */
struct holder *holders_find(const struct mirror_target *target);
