/*
 * Looks at what is hinted in a flat store. That has no renames to keep in order, and each look
 * waits for a server, so looks run side by side. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

struct glances;

struct glances_listener {
    void (*failed)(void *context, const char *key);
    /* All that was added before glances_mark() is minted, or has failed. */
    void (*passed)(void *context, uint64_t ticket);
    void *context;
};

/* `error` is 0, or that of a key for which another try may end better. */
typedef void glanced_fn(void *context, int error);

enum glance_manner {
    GLANCE_LISTED, /* neighbours, in order, for which what a listing tells will do */
    GLANCE_EXACT,
    GLANCE_FORCED, /* they are minted even if they are no news */
    GLANCE_MANNERS,
};

struct glance_order {
    enum glance_manner manner;
    /* If not NULL, gets a copy of each key for which another try may end better; the listener is
     * then not told of those. */
    GPtrArray *failed;
    glanced_fn *done;
    void *context;
};

struct glances *glances_new(struct steward *steward, struct glances_listener listener);
/* What is left ends with -ECANCELED, and no mark is passed. */
void glances_free(struct glances *glances);

/* Copies the keys. `done` needs some, or is NULL; it runs later, when each has had a new look. */
void glances_add(struct glances *glances, const GPtrArray *keys, struct glance_order order);
void glances_mark(struct glances *glances, uint64_t ticket);
/* How many hints are not minted yet. */
size_t glances_backlog(const struct glances *glances);
