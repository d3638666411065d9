/*
 * In a member of a cluster, a write may land after its key has passed to another member, and undo
 * that one's work. Such a key is *doubted*: whoever holds it by then offers it anew. On the
 * steward's thread.
 */
#pragma once

#include "controlplane/catalog/intent.h"
#include "controlplane/steward/state.h"

/* NULL unless the steward is a member's; the other calls then do nothing. */
struct doubts *doubts_new(struct steward *steward);
void doubts_free(struct doubts *doubts);

/* A change has ended, well or not. Doubts its key if it may have landed too late. */
void doubts_consider(struct doubts *doubts, const struct change *change);
/* The same for one that was under way at a crash. */
void doubts_recover(struct doubts *doubts, const struct change *change);
