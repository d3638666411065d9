/*
 * What a commit owes to the history.
 *
 * Before a key first changes in a period, its state is durable in the journal. A file that was in
 * the tree when the period began is never deleted, so its inode number finds its content later.
 */
#pragma once

#include "controlplane/store/dir/visit.h"

/* Notes all that the ops can change, and fails one for which it cannot. Ended unless it fails. */
int history_begin(struct visit *visit, struct store_op *const *ops, size_t count);
void history_end(struct visit *visit);

/* Must this be kept although it is overwritten? */
bool history_needs(struct visit *visit, const struct statx *displaced);

/* The second under which to keep what is displaced now. */
uint64_t history_time(const struct visit *visit);
