/* `task.add` with "dry_run". Calls: control thread. */
#pragma once

#include "controlplane/api/request.h"

enum {
    DRY_RUNS_MAX = 16 /* at once */
};

struct dry_runs;

struct dry_runs *dry_runs_new(struct event_base *base);
/* Comes after rpc_close(), which cancels every dry run. Waits for their threads. Takes NULL. */
void dry_runs_free(struct dry_runs *runs);

/*
 * Checks and normalizes `task` as if it were added, and keeps no pointer to it. Takes over the
 * call, whose client slows the run by reading slowly, and cancels it by going away.
 */
void dry_run_task(const struct request *request, struct task_config *task);
