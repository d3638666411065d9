/* Which keys a task carries. A filter never changes, so any thread may ask it. */
#pragma once

#include "controlplane/config/config.h"

struct filter;

/* The task's patterns have been validated. */
struct filter *filter_new(const struct task_config *task);
void filter_free(struct filter *filter);

/* The root passes, and so does every directory on the way to a key that could. */
bool filter_passes(const struct filter *filter, const char *key, bool is_directory);
