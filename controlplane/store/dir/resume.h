/*
 * An op whose content is a partial. That lies in `.spate/partial/` from its first write until the
 * commit, and so has a name by which something else could change it.
 */
#pragma once

#include "controlplane/store/dir/staged.h"

/* For `stage`. Holds the op's partial if there is one, and returns the room that it takes. */
uint64_t resume_find(struct visit *visit, struct store_op *op);

/* Around each `write`, with the content open. -ESTALE if something else has written to it. */
int resume_before_write(struct store *store, const struct store_op *op, bool ends_file);
int resume_after_write(struct store *store, struct op_state *state);

/* Moves complete content to staging, where it is like any other. */
int resume_hand_over(struct visit *visit, struct op_state *state);

/* For `release`: leaves the partial for later, or drops it. */
void resume_release(struct visit *visit, const struct store_op *op);
