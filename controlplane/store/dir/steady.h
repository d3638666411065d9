/* Reading a key so that what is read is a state that it really had. */
#pragma once

#include "controlplane/store/dir/visit.h"

/* Returns once any further change is sure to get a later change time than this one. */
void steady_wait(uint64_t changed_ns);

/* Both give a descriptor and the key's state, or -ESTALE unless it has the fingerprint. */
int steady_open_file(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                     struct statx *state);
int steady_open_path(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                     struct statx *state);

/*
 * Ends a read that gave `result`, and looks again. If the fingerprint no longer holds, that is the
 * failure, whatever else went wrong.
 */
int steady_confirm(int fd, const struct fingerprint *fingerprint, struct statx *state, int result);
