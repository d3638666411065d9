/*
 * What users have done, kept apart from anything that Spate knows. Each change that Spate makes to
 * a tree is held against it at once, so that a failure is near its cause in the trace.
 */
#pragma once

#include "tests/sim/sites/site.h"

enum taking {
    TAKING_OVERWRITE,
    TAKING_DELETE,
    TAKING_RENAME,
};

/* Each uint64_t has a bit for each slot, and each unsigned one for each site. */
struct ledger {
    GPtrArray *contents;
    GHashTable *kept_aside; /* contents */
    unsigned writers;       /* where users have made changes, other than in plain replicas */
    int last_writer;
    unsigned lost_state;
    uint64_t vacated;  /* users have deleted them, or renamed them away */
    uint64_t uprooted; /* beneath a directory that was kept aside */
    uint64_t under_moved_placeholders;
    uint64_t hand_made[SITES_MAX];
    unsigned changes[SITES_MAX][TREE_SLOTS];
    int64_t changed_at[TREE_SLOTS]; /* by a user, anywhere */
};

extern struct ledger ledger;

void ledger_begin(void);
void ledger_end(void);

/* New content: `length` bytes after those of `start`, which may be NULL. */
struct content *ledger_write(const struct site *site, const struct content *start, size_t length);
/* NULL if nobody wrote these bytes. */
struct content *ledger_identify(struct bytes bytes);

/* Comes before a user takes away what a slot holds. */
void ledger_user_takes(const struct site *site, int slot, enum taking taking);
void ledger_user_changed(const struct site *site, const struct tree *before);
/* Comes before the loss. */
void ledger_state_lost(const struct site *site, bool with_tree);

/* These come before Spate does so. They pass over the disk of a daemon that was killed. */
void ledger_spate_changes(const struct disk *disk, int slot, const struct node *to);
void ledger_spate_discards(const struct disk *disk, int slot, const struct content *successor);
void ledger_spate_keeps(const struct disk *disk, int slot, bool is_clash);

/* Fails unless each write is live, kept aside, or was replaced by a user. */
void ledger_check_writes(void);
