/* What lets a bucket go on after a restart without a scan. On the store's thread. */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/store/key_range.h"

bool bookmark_is_of_feed(struct catalog *catalog, const char *feed);
/* Forgets the last feed's position. */
void bookmark_change_feed(struct catalog *catalog, const char *feed);

/* NULL if there is none. */
GBytes *bookmark_read_position(struct catalog *catalog);
void bookmark_put_position(struct catalog *catalog, GBytes *position);

/*
 * Gives a new set: the keys that only a scan can make sure of, which at first are all. `last_scan`
 * is in seconds since 1970, or 0.
 */
GArray *bookmark_read_scans(struct catalog *catalog, uint64_t *last_scan);
void bookmark_put_scans(struct catalog *catalog, const GArray *unsure, uint64_t last_scan);
