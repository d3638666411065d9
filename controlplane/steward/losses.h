/*
 * The deletes that a member of a cluster finds by a scan, or by taking stock. It sees too little of
 * the source to judge them, so all are minted RECORD_HELD, and wait for the site's verdict: see
 * cluster/leases/inquest.h. On the steward's thread. Outside a cluster `losses` is NULL, which the
 * first three calls take.
 */
#pragma once

#include "controlplane/steward/membership.h"
#include "controlplane/steward/state.h"

/* There is a held tombstone at this number in the oplog. */
void losses_note(struct losses *losses, uint64_t number);
/* Has some verdict yet to come, or to be carried out? */
bool losses_are_pending(const struct losses *losses);
/* Might they all still go ahead without the operator? */
bool losses_are_undecided(const struct losses *losses);
/* Of so many keys that a target has `named`, so many are `gone`. */
void losses_note_stock(struct losses *losses, uint64_t gone, uint64_t named);

/* See engine_review_deletes() and engine_judge_deletes(). */
struct deletes_review losses_review(struct losses *losses, uint64_t ticket);
void losses_judge(struct losses *losses, uint64_t up_to, bool are_held);

struct losses *losses_new(struct steward *steward);
void losses_free(struct losses *losses);
