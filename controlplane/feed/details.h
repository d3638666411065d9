/*
 * An object's headers, metadata and tags can change without a sign in a listing. So the catalog
 * keeps their sum as it was offered, and scans look at objects one by one.
 */
#pragma once

#include "controlplane/feed/sighting.h"

/* Which of the objects that seem unchanged a scan looks at. */
struct detail_plan {
    uint64_t period; /* one in so many, by the key's hash */
    uint64_t phase;
    uint64_t described_to; /* the steward's, when the scan began */
};

/* Replaces entries of a listing by exact looks, where the plan or a change calls for one. Blocks.
 */
void details_look(const struct steward *steward, const struct detail_plan *plan,
                  struct store_page *page);

/* The record of that number was described for an offer. On the steward's thread. */
void details_note_offered(struct steward *steward, const char *key, uint64_t number,
                          uint64_t details);
