/*
 * Putting content in the history.
 *
 * A file that has other names is copied, as the history must share nothing with the tree. The copy
 * has a name in `.spate/linked/` too, by which the other names and a restore find it.
 */
#pragma once

#include "controlplane/store/dir/visit.h"

/* Takes `name`, which has this state, out of staging. */
int retire(struct visit *visit, const char *name, const struct statx *state, const char *key,
           uint64_t time);

/* The name that a copy of this file has in `.spate/linked/`. The caller frees it. */
char *retire_copy_name(const struct item *item);
