/*
 * Who is to have each range and its job: seeding, claiming, letting go. Each step follows from the
 * map as it stands, so whoever comes next completes what a member that died had begun. The dealer's
 * thread; calls block.
 */
#pragma once

#include "controlplane/cluster/leases/jobs.h"
#include "controlplane/cluster/leases/site_view.h"

/* Seeds or drops the source's map, and claims what falls to this member. */
bool custody_claim(struct site_view *view, struct jobs *jobs, struct source *source,
                   GError **error);

/* After the control thread's turn: lets go of what the engine has given up, or tries its proposal.
 */
bool custody_yield(struct site_view *view, struct jobs *jobs, struct source *source,
                   GError **error);

/* Passes on the jobs in hand that are others', and finishes those whose ranges are gone. */
bool custody_sort_jobs(struct site_view *view, struct jobs *jobs, GError **error);

/* Adds jobs for ranges that wait for a taker; with `own`, also for this member's that lack one. */
bool custody_mend_jobs(const struct site_view *view, struct jobs *jobs, const struct source *source,
                       bool own, GError **error);

/* Another member where the source runs, picked by `lot`; or 0. */
uint64_t custody_find_runner(const struct site_view *view, uint64_t store, uint64_t lot);
