/*
 * A file that grew while it was read, as a log does, is published only if what was read is shown
 * intact: it ends as it did when its version was minted, and a second reading gives the same.
 * The same goes for one that is resumed after a part that some master may have read so.
 */
#pragma once

#include "controlplane/task/parcel.h"

/*
 * Takes each of a file's parcels in turn. True if it holds back the last: it then sends that
 * itself, or fails the flight.
 */
bool recheck_holds_back(struct flight *flight, struct parcel *parcel);
void recheck_cancel(struct recheck *recheck);
