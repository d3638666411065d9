/* What a master says of one key. */
#pragma once

#include "controlplane/delta/proof.h"
#include "controlplane/store/item.h"
#include "controlplane/store/version.h"

/* Names with equal marks are hard links to one file. A group of 0 is a file with one name. */
struct link_mark {
    uint64_t group; /* the file, at its source */
    uint64_t state; /* that file at one moment */
};

/* "This was `from`, at the version that is the parent of its tombstone." */
struct move {
    const char *from; /* NULL if it was not renamed */
    struct pedigree tombstone;
    bool intact; /* its content is surely that version's */
    /*
     * Another file has taken the old name, which may never have been absent. So it stays until that
     * file lands, and is only copied from. Its tombstone is never minted.
     */
    bool is_copy;
};

struct keyed_proof {
    struct proof_key key;
    struct proof proof;
};

/* A tombstone's has the type ITEM_ABSENT. */
struct offer {
    uint64_t number; /* in the master's oplog; it names the offer until it is acknowledged */
    const char *key;
    struct pedigree pedigree;
    struct attributes attributes;
    struct link_mark link;
    struct move move;
    struct bytes xattrs;
    struct bytes content;
    bool has_content;
    bool has_sum; /* in its place, for a slave that has been adopting */
    struct keyed_proof sum;
    unsigned dropped; /* on the way to the master: bits of enum dropped_kind */
    bool minted_so; /* by the master, with those dropped: what the slave has of them is not outdated
                     */
    bool vacated;   /* a directory was renamed, so it goes even where deletes do not travel */
    bool is_left_over; /* a dead directory is still there, with these attributes and xattrs */
    bool is_final;     /* nothing more of what is in a directory there will go by this master */
    bool may_grow; /* its pieces are shown to be this version's only by the coming of the last */
    bool has_bare_parents; /* it began as an object, so no offers need come for its directories */
};

/* The slave's last word on an offer. These numbers are sent. */
enum outcome {
    OUTCOME_LANDED = 0,
    OUTCOME_ADOPTED = 1, /* the content was there already */
    OUTCOME_DUPLICATE = 2,
    OUTCOME_NEWER = 3,
    OUTCOME_NEWER_AND_DIFFERENT = 4,
    OUTCOME_WITHDRAWN = 5, /* the master took it back */
    OUTCOME_FAILED = 6,
    OUTCOME_NOT_EMPTY = 7, /* a directory that was to go still holds something */
    OUTCOMES,
};
