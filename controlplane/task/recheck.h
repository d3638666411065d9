/*
 * A file that grew while it was read, as a log does, is published only if what was read is shown
 * intact: it ends as it did when its version was minted, and a second reading gives the same.
 */
#pragma once

#include "controlplane/task/parcel.h"

/* Sends `last`, the file's last parcel, or fails the flight. */
struct recheck *recheck_start(struct flight *flight, struct parcel *last);
void recheck_cancel(struct recheck *recheck);
