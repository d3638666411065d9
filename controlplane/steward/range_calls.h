/*
 * A steward's part in the calls of engine_ranges.h, which has their contracts. These are the
 * control thread's, and all but the last are for a source in a cluster.
 */
#pragma once

#include "controlplane/steward/membership.h"
#include "controlplane/steward/steward.h"

void steward_take_range(struct steward *steward, const struct lease *lease);
/* `done` runs on the steward's thread. */
void steward_give_up_range(struct steward *steward, const struct key_range *keys, bool gently,
                           void (*done)(void *context), void *context);
void steward_suspend(struct steward *steward, const char *reason);

void steward_weigh_ranges(struct steward *steward, const struct key_range *ranges, size_t count,
                          struct range_load *loads);
unsigned steward_count_reach(struct steward *steward);
char *steward_find_split(struct steward *steward, const struct key_range *keys,
                         enum range_measure measure, double share);
struct deletes_review steward_review_deletes(struct steward *steward, uint64_t ticket);
void steward_judge_deletes(struct steward *steward, uint64_t up_to, bool are_held);
void steward_begin_wait_within(struct steward *steward, uint64_t wait, const char *task,
                               bool cascade, const GArray *keys);

/* A replica forgets what it has landed of a set of keys from the source `family`. */
void steward_forget_landed(struct steward *steward, uint64_t family, const GArray *keys);
