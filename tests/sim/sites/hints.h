/* What a disk tells the simulated feed. Each call accepts NULL, for no feed. */
#pragma once

#include "controlplane/feed/feed.h"
#include "tests/sim/sites/tree.h"

void hints_changed(struct feed *feed, int slot);
void hints_entries_changed(struct feed *feed, int directory);
/* `from` is NO_SLOT unless it was renamed. */
void hints_came(struct feed *feed, int slot, const struct node *node, int from);
/* Comes before the slot is emptied, and gives no hint by itself. */
void hints_went(struct feed *feed, int slot, const struct tree *tree);

/* Might a change have been missed that only a `wait` or the daily scan would find? */
bool hints_are_in_doubt(const struct feed *feed);
