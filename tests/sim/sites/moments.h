/* The worst moments: around each call of a worker to its store or its catalog. */
#pragma once

#include "tests/sim/sites/site.h"

enum moment {
    MOMENT_STAGING,
    MOMENT_PREPARING,
    MOMENT_PUBLISHING,
    MOMENT_FLUSHING,
    MOMENT_RELEASING,
    MOMENT_CHECKPOINTING,
    MOMENT_RECOVERING,
    MOMENT_SYNCING,
    MOMENT_LOOKING,
};

/* Gives a new supply of crashes and aimed changes, so that each run comes to an end. */
void moments_begin(void);

/*
 * The running daemon may crash here, a user may change the key at hand (or NO_SLOT), or the other
 * threads and sites may get ahead.
 */
void moment(enum moment moment, int slot);
/* Only the crash. */
void moment_of_crash(enum moment moment);

/*
 * Runs the world until a worker of the site comes to that moment for the key, and holds the worker
 * there while `meanwhile` runs, unless that is NULL. False if none comes.
 */
bool moments_await(const struct site *site, enum moment moment, const char *key,
                   void (*meanwhile)(void));
