/* A keeper as its own thread sees it. */
#pragma once

#include "controlplane/volume/keeper/keeper.h"
#include "controlplane/volume/mirror.h"
#include "controlplane/volume/ring.h"

enum copy_phase {
    PHASE_CLOSED,
    PHASE_OPEN,
    PHASE_CLOSING,
    PHASE_DRAINED, /* the mirror has closed, and is yet to be freed */
};

/* When to try again. */
struct retry_time {
    int64_t due;
    int64_t pause;
};

struct keeper {
    struct keeper_host host;
    char *name;
    struct store_config *store; /* as last configured */
    struct ring *ring;
    struct nbd_export *export;
    char *stop_reason; /* NULL until it is told to stop */
    bool is_leaving;   /* only its export is left */

    enum copy_phase phase;
    struct disk *disk; /* these two are NULL in PHASE_CLOSED */
    struct mirror *mirror;
    uint64_t openings;
    int64_t opened_at;
    struct retry_time reopening; /* `due` is 0 while an open copy is sound */
    char *failure;               /* why it is not open, if that is more than a moment's matter */
    char *trouble;               /* as last announced */
    uint64_t served_size;        /* 0 while it is not served */
    GPtrArray *unserved;         /* requests that came while it was not open */

    GPtrArray *targets;
    unsigned min_copies; /* 0 until it is configured */
    GQueue lines;
    GQueue chores;
    uint64_t refused_senders;

    struct errand review;
    bool is_review_posted;

    /* The control thread waits on these for an opening. */
    GMutex settling_lock;
    GCond settled;
    bool is_settling;
};

/*
 * Has the keeper look at everything again, soon. The mirror's callbacks may not call back in, so
 * they take a note and call this.
 */
void keeper_wake(struct keeper *keeper);

/* What an operator is waiting for: a wait, a verify or a role step. */
struct chore {
    uint64_t number;
    /* Returns whether it has ended, and has said so. It must end if the keeper is stopping. */
    bool (*advance)(struct keeper *keeper, struct chore *chore);
    void (*resume)(struct chore *chore); /* of a verify */
    void (*free)(struct chore *chore);
};
