/*
 * The master's end of a delta: asks for the sums of a flight's base, and has its parcels filled
 * with patches in place of pieces, one parcel at a time. A flight can take to patches and leave
 * them again at any offset, as its lane's tempo has it. On the steward's thread, but for the
 * filling.
 */
#pragma once

#include "controlplane/task/parcel.h"

/*
 * For a pulled flight whose next offset is known: gives it a `patcher`, or takes that away. False
 * if it has to wait, for sums or for memory; its lane is woken then.
 */
bool patcher_prepare(struct flight *flight);
/* May be repeated. A parcel that is being filled goes on. */
void patcher_stop(struct flight *flight);

/* False if the note is nonsense. */
bool patcher_hear_sums(struct flight *flight, const struct note *note);

/* Up to `messages` patches, from where a flight that has a patcher is unread. */
struct parcel *parcel_of_patches(const struct flight *flight, size_t messages);
/* Such a parcel's job. */
void patcher_fill(struct job *job);
/* Accepts NULL. */
void patcher_unref(struct patcher *patcher);
