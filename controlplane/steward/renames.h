/* What a record says of a rename, so that targets can rename too. On the steward's thread. */
#pragma once

#include "controlplane/catalog/record.h"
#include "controlplane/overwrite/offer.h"
#include "controlplane/steward/state.h"

#define RECORD_MOVE_FLAGS (RECORD_MOVED | RECORD_MOVED_ALIKE | RECORD_MOVED_INTACT)

/*
 * Comes right before logging `key`, while the old name still has its record. Takes the move flags
 * that the rename has by itself, and gives those for the record.
 */
unsigned rename_save(struct steward *steward, const char *key, const struct move *move,
                     unsigned flags);
/* Has `record` a rename that must outlast a later change, as some target has yet to hear of it? */
bool rename_is_pending(const struct steward *steward, const struct record *record);
