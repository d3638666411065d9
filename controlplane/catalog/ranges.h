/* Going through the records of a set of keys. */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/store/key_range.h"

/*
 * Visits up to `most` records of the set's first range in order, tombstones too, and takes what it
 * has gone through out of the set. It sees what is committed, so `visit` may change the catalog on
 * the store's thread. Any thread.
 */
void catalog_walk_keys(const struct catalog *catalog, GArray *keys, size_t most,
                       void (*visit)(void *context, const char *key, const struct record *record),
                       void *context);
