/*
 * One `apply`. Looking at a location may block for long, so a thread does it, in steps: it resolves
 * the paths; once nothing speaks against the draft, it looks at every new store without writing;
 * and only then readies them. What it has made is removed again if anything fails after that.
 */
#pragma once

#include "controlplane/config/settings.h"

/* `changes` is as draft_list_changes() gives it, or NULL after a failure. Both are borrowed. */
typedef void application_done_fn(void *context, json_t *changes, const GError *error);

/* Takes `draft`. `done` runs once, possibly later. A site runs one at a time. */
void application_start(struct settings *settings, struct config *draft, bool is_dry_run,
                       application_done_fn *done, void *context);

/* Waits for its thread. Its `done` runs, with an error. */
void application_abort(struct application *application);
