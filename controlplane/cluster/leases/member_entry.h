/* What a member says of itself in the ledger, each time that it renews its seat. Pure. */
#pragma once

#include "controlplane/cluster/leases/sharing.h"

/* See inquest.h. Questions are numbered; 0 is none. */
struct testimony {
    uint64_t asked;
    uint64_t answered; /* it has counted `loss` since it heard that one */
    struct loss loss;
    bool has_deletes; /* that wait for a verdict, or for the operator */
};

/* There is one for each source of which the member may hold ranges. */
struct report {
    uint64_t store;
    uint64_t digest; /* of the ranges that it speaks of */
    struct sharer sharer;
    unsigned reach; /* see engine_count_reach() */
    struct testimony testimony;
};

struct member_entry {
    uint64_t run; /* random, and new with each start of the daemon */
    /* The revision at which it joined. It is 0 in that first entry, which cannot know it. */
    uint64_t seat;
    uint64_t lease_ms;
    char *name;
    GArray *reports; /* struct report */
};

GBytes *member_entry_encode(const struct member_entry *entry);
/* Of one that is damaged or newer, it gives an entry with no name, no reports and no seat. */
struct member_entry member_entry_decode(GBytes *value, uint64_t revision);
void member_entry_clear(struct member_entry *entry);
