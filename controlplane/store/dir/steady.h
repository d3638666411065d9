/* Reading a key so that what is read is a state that it really had. */
#pragma once

#include "controlplane/store/dir/visit.h"

/* Returns once any further change to `fd` is sure to get another change time than this one, which a
 * look gave. */
void steady_wait(int fd, uint64_t changed_ns);

/* Is this the same file, and longer? */
bool steady_has_grown(const struct statx *state, const struct fingerprint *fingerprint);

/* steady_open_file(), which also takes one that has grown. */
int steady_open_growing(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                        bool may_grow, struct statx *state);

/* The same with no look, where the caller has just had one. `state` gets only what that told. */
int steady_open_fresh(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                      struct statx *state);

/* Both give a descriptor and the key's state, or -ESTALE unless it has the fingerprint. */
int steady_open_file(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                     struct statx *state);
int steady_open_path(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                     struct statx *state);

/*
 * Ends a read that gave `result`, and looks again. If the fingerprint no longer holds, that is the
 * failure, whatever else went wrong.
 */
int steady_confirm(int fd, const struct fingerprint *fingerprint, bool may_grow,
                   struct statx *state, int result);
