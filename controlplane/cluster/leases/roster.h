/*
 * What one member knows of the site's members, while it has one seat. It clears the entry of
 * one that has been silent for its lease. No clocks are compared. One thread at a time.
 */
#pragma once

#include "controlplane/cluster/leases/ledger.h"
#include "controlplane/cluster/leases/member_entry.h"

struct colleague {
    uint64_t id;
    uint64_t revision;
    int64_t heard_ms;  /* when that revision was first seen */
    int64_t seated_ms; /* and its seat */
    bool is_present;   /* its entry has not been cleared */
    bool was_present;  /* at some time since this member took its seat */
    struct member_entry entry;
};

struct roster {
    const struct hub *hub;
    GHashTable *members; /* struct colleague by id; this member is among them */
};

struct roster roster_empty(const struct hub *hub);
void roster_clear(struct roster *roster);

void roster_hear(struct roster *roster, const struct ledger_entry *stored);
/* These two block. */
bool roster_read(struct roster *roster, uint64_t member, GError **error);
bool roster_evict_silent(struct roster *roster, GError **error);

/* NULL if nothing has been heard of it. */
const struct colleague *roster_colleague(const struct roster *roster, uint64_t member);
/* Whether it has missed several renewals, or is not present at all. */
bool roster_is_overdue(const struct roster *roster, uint64_t member);
/* NULL if it is overdue, or may hold nothing of that source. */
const struct report *roster_report(const struct roster *roster, uint64_t member, uint64_t store);
/* True only if it is certain that the term of that seat is over for good. */
bool roster_has_ended(const struct roster *roster, uint64_t member, uint64_t seat);
/* Blocks. Reads what roster_has_ended() needs for a seat that is newer than what has been heard. */
bool roster_inquire(struct roster *roster, uint64_t member, uint64_t seat, GError **error);
