/*
 * Moving a file, symbolic link or FIFO to another key.
 *
 * It takes its attributes first, so a move that shows in the tree is whole. A free key is taken by
 * a rename. Any other is taken as by a link, and then the old name goes.
 */
#pragma once

#include "controlplane/store/dir/visit.h"

int move_commit(struct visit *visit, struct store_op *op);

/* Once staging is empty: finishes a move that has taken its key. Fails if it has not. */
int move_recover(struct visit *visit, struct store_op *op);
