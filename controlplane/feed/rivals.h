/*
 * The objects `a`, `a/` and `a.rclonelink` are one key in a tree, with one line of versions. So an
 * object that is there must stand above the tombstones of its rivals, or a tree would take its next
 * change for an old one. For a flat store, on the steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

/* The least stamp that a new version of an object may have. */
uint64_t rivals_least_stamp(struct catalog *catalog, const char *name);

/* After an object's tombstone was minted: gives its rivals that live versions above it. */
void rivals_raise(struct steward *steward, const char *name);
