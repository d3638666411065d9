/*
 * Makes a file's pieces from patches and from its base, on one worker while another writes the last
 * batch. A slave has only so many batches, for which its remakers take turns. On the steward's
 * thread.
 */
#pragma once

#include "controlplane/replica/arrival.h"

enum {
    BATCH_PIECES = 8
};

enum remake_result {
    REMAKE_DONE,
    REMAKE_UNLIKE,     /* the base has not what the master took it to have */
    REMAKE_UNREADABLE, /* or it has changed */
    REMAKE_NONSENSE,
};

/* A batch: consecutive pieces, each checked against its proof. */
struct remade {
    size_t count;
    struct store_piece pieces[BATCH_PIECES];
    struct chunk *buffers[BATCH_PIECES];
    uint64_t sum; /* the checksum of their span, with holes as zeros */
    uint64_t kept;
    enum remake_result result; /* of the piece after them; no batch follows a failure */
};

struct remaker;

/* The base is what the arrival's op expects. `made` runs when there is a batch to take. */
struct remaker *remaker_new(const struct arrival *arrival, void (*made)(void *context),
                            void *context);
/* `made` will not run again, and it frees itself. */
void remaker_cancel(struct remaker *remaker);

bool remaker_wants_patch(const struct remaker *remaker);
/* Takes over the chunk of a patch that opens. */
void remaker_add(struct remaker *remaker, struct chunk *chunk);
/* Has all that it was given been taken? */
bool remaker_is_idle(const struct remaker *remaker);

/* NULL if none is ready. */
struct remade *remaker_take(struct remaker *remaker);
void remade_free(struct slave *slave, struct remade *batch);
