/*
 * The slave's side of the overwrite protocol, as a pure function. It is given all that is known of
 * an offer and says what comes next: a question to answer before it is asked again, or the end.
 */
#pragma once

#include "controlplane/overwrite/offer.h"

enum likeness {
    LIKENESS_UNKNOWN,
    LIKENESS_DIFFERENT,
    LIKENESS_SAME,
    LIKENESS_SAME_BUT_HOLES,
};

/* What a replica has under the key that an offer was renamed from. */
struct old_name {
    struct version held;
    struct item held_item;
    uint64_t held_link_group;
    struct item found;
    enum likeness likeness; /* of the offer's content and this */
};

struct evidence {
    const struct offer *offer;
    const struct lineage *lineage; /* the offer's; NULL until the master has been asked */
    struct version held;           /* what the catalog says: the version, */
    struct item held_item;         /* the item as Spate left it, */
    uint64_t held_link_group;      /* the source's file that it was a name of, */
    unsigned held_dropped;         /* what of it was dropped, */
    bool held_is_tombstone;        /* whatever is left over, */
    bool held_is_suspect;          /* and whether `verify` found it different */
    struct item found;             /* what the store says */
    bool redressed;                /* a directory has other attributes than Spate left it with */
    bool is_placeholder;
    bool has_unminted_change; /* in a writable store */
    enum likeness likeness;   /* of the offer's content and what was found */
    bool has_sibling;         /* another name of the same file has landed, */
    uint64_t sibling_id;      /* and is this one */
    struct old_name old_name; /* zeros unless the offer was renamed */
    bool deletes;             /* they travel */
};

enum step {
    STEP_DUPLICATE,
    STEP_NEWER,
    STEP_MINT,    /* the local change first */
    STEP_QUERY,   /* get the lineage */
    STEP_COMPARE, /* find out the likeness */
    STEP_COMPARE_OLD_NAME,
    STEP_TRANSFER,
    STEP_ADOPT,
    STEP_COPY, /* the content is right, but it shares its attributes with other names */
    STEP_LINK,
    STEP_MOVE,          /* the old name's file takes the key */
    STEP_COPY_OLD_NAME, /* a copy of it does */
    STEP_VACATE,        /* the key has its content by other means, so the old name goes */
    STEP_REMOVE,
    STEP_LEFTOVER, /* a placeholder takes the attributes, and stays under a tombstone */
    STEP_DIRECTORY,
    STEP_RECORD, /* only the version lands: of a type that no replica holds, or of a tombstone */
};

static inline bool step_changes_store(enum step step)
{
    return step >= STEP_TRANSFER && step <= STEP_DIRECTORY;
}

/* Why what was found must not simply be overwritten. These numbers are stored. */
enum conflict_cause {
    CONFLICT_NONE = 0,
    CONFLICT_FOREIGN = 1,
    CONFLICT_NO_ANCESTOR = 2,
    CONFLICT_IN_THE_WAY = 3,
    CONFLICT_EXTRA = 4, /* these two are an operator's doing */
    CONFLICT_DISCARDED = 5,
    CONFLICT_CAUSES,
};

struct ruling {
    enum step step;
    enum conflict_cause conflict;
};

struct ruling overwrite_rule(const struct evidence *evidence);

/* Is the old name as its master left it? */
bool overwrite_holds_old_name(const struct evidence *evidence);

/* And may it go? Once the key has landed, ask again. */
bool overwrite_can_vacate(const struct evidence *evidence);

/* Is what was found an ancestor, as Spate left it? Only once no query is wanted. */
bool overwrite_may_replace(const struct evidence *evidence);

/* Is what was found something else than Spate left there? */
bool overwrite_is_foreign(const struct evidence *evidence);
