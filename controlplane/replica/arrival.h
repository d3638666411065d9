/*
 * One offer at a replica, from its coming to its acknowledgement. On the steward's thread, but
 * while a worker's job holds it.
 *
 * An arrival that has to wait, for another or for the master, first lets go of content that came
 * with it. So credit never depends on a later message, and streams cannot deadlock.
 */
#pragma once

#include "controlplane/catalog/intent.h"
#include "controlplane/replica/slave.h"
#include "controlplane/steward/hashing.h"

enum arrival_stage {
    ARRIVAL_WAITING,   /* for another arrival */
    ARRIVAL_JUDGING,   /* a worker's, or in line for one */
    ARRIVAL_QUERYING,  /* for the lineage */
    ARRIVAL_COMPARING, /* for two digests */
    ARRIVAL_RECEIVING,
    ARRIVAL_LANDING,
    ARRIVAL_ENDING, /* what it had staged is being removed */
};

struct comparison {
    const char *key;
    struct item subject; /* what was found when it began */
    struct hashing *hashing;
    struct digest ours;
    struct digest theirs;
    bool is_of_head; /* so far; if the heads are the same, the wholes are compared */
    bool unreadable;
    bool heard;
    enum likeness likeness;
};

struct arrival {
    struct slave *slave;
    struct offer offer;
    struct change change;
    enum arrival_stage stage;
    bool withdrawn;   /* by the master, or with its stream */
    bool is_outdated; /* the master says so: no partial is to be kept */

    bool holds_key;
    GQueue key_waiters;
    GQueue *group_waiters; /* NULL unless it holds the group */
    GQueue *awaited;       /* the line that it waits in */
    GList in_waiters;
    struct company *departure; /* from a directory, which it is among */
    struct company *linkers;   /* to its sibling */
    bool judged_again;         /* after finding something in its path */
    uint64_t mint_ticket;
    unsigned mints_awaited;
    bool is_publishing; /* see own_writes.h */

    enum step step;
    struct peek peek;    /* at the key of its change */
    struct version held; /* when it was judged; and the old name's */
    struct version old_name_held;
    uint64_t appearance_seen; /* its sum, of a directory in a writable store */
    bool is_presumed;         /* absent, without a look */
    bool was_refuted;
    bool keeps_version;
    bool found_foreign;
    bool differs;       /* STEP_NEWER: in content too, as far as size and time tell */
    bool sibling_stale; /* the name to link to is not what the catalog says */
    bool vacates;       /* once it has landed, its old name is to go */
    bool has_landed;    /* and only that is left to do */
    char *sibling;
    struct fingerprint sibling_fingerprint;
    unsigned sibling_dropped;
    GByteArray *xattrs; /* if they are not the offer's */
    struct comparison *comparison;
    struct intake *intake;
    struct crossing *crossing; /* if the master's store is of the other kind */
    size_t weight;
    bool keeps_content; /* a link's target, which cannot be asked for */

    uint8_t storage[]; /* the keys, the xattrs, a link's target */
};

void arrival_begin(struct slave *slave, const struct offer *offer);
/* Puts it in line to be judged, once no other arrival is in its way. */
void arrival_admit(struct arrival *arrival);
void arrival_drop_content(struct arrival *arrival);

/* A change was minted after it was judged: drops what is staged, and has it judged anew. */
void arrival_start_over(struct arrival *arrival);
/* Ends it, unless its old name is still to go. */
void arrival_landed(struct arrival *arrival);

/* Ends it as soon as no worker holds it, unless it is landing. */
void arrival_withdraw(struct arrival *arrival);

/* Acknowledges and frees it. If its op has an error, that is the outcome. */
void arrival_end(struct arrival *arrival, enum outcome outcome);
