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

/* What the control thread may wait for. Unlike the rest, both threads touch it. */
struct keeper_answers {
    GMutex lock;
    GCond changed;
    uint64_t settled_configuration; /* the last that has taken effect */
    bool is_status_due;
    json_t *store; /* these two are the last status, or NULL */
    json_t *targets_by_task;
};

struct keeper {
    struct keeper_host host;
    char *name;
    struct store_config *store; /* as last configured */
    uint64_t configuration;     /* its number; 0 before the first */
    struct ring *ring;
    struct nbd_export *export;
    char *stop_reason; /* NULL until it is told to stop */
    bool is_leaving;   /* only its export is left */

    enum copy_phase phase;
    struct disk *disk; /* these two are NULL in PHASE_CLOSED */
    struct mirror *mirror;
    uint64_t openings;
    int64_t started_at;
    int64_t opened_at;
    struct retry_time reopening; /* `due` is 0 while an open copy is sound */
    char *failure;               /* why it is not open, if that is more than a moment's matter */
    char *trouble;               /* as last announced */
    char *told;                  /* by the mirror, last */
    bool is_changing_role;       /* and idle for that, which is no news */
    uint64_t served_size;        /* 0 while it is not served */
    GPtrArray *unserved;         /* requests that came while it was not open */

    GPtrArray *targets;
    unsigned min_copies;
    GQueue lines;
    GQueue chores;

    struct errand review;
    bool is_review_posted;

    struct keeper_answers answers;
    struct {
        uint64_t configurations;
        uint64_t refused_senders;
        int64_t status_asked_at;
    } control; /* that thread's alone */
};

/*
 * Has the keeper look at everything again, soon. The mirror's callbacks may not call back in, so
 * they take a note and call this.
 */
void keeper_wake(struct keeper *keeper);
void keeper_review(struct keeper *keeper);
/* Its share changes as other volumes come and go. */
void keeper_set_memory(struct keeper *keeper, size_t memory);
void keeper_advance_chores(struct keeper *keeper);
/* From the control thread, once it has stopped. */
void keeper_free(void *self);

/* What an operator is waiting for: a wait, a verify or a role step. */
struct chore {
    uint64_t number;
    /* Returns whether it has ended, and has said so. It must end if the keeper is stopping. */
    bool (*advance)(struct keeper *keeper, struct chore *chore);
    void (*resume)(struct chore *chore); /* of a verify */
    void (*free)(struct chore *chore);
};
