/* A hint names a key; the store says what is true. This is where a source mints versions. */
#pragma once

#include "controlplane/steward/state.h"

/* Does the catalog say something else than was found? Any thread. */
bool look_differs(const struct record *known, const struct item *found);

/*
 * Mints a version for what a worker found, if it is news. The look began when the oplog's head was
 * `head`. Returns false if the key was minted since: it must then be looked at again, because
 * nothing tells which look was the later.
 */
bool look_record(struct steward *steward, const char *key, const struct item *found, uint64_t head);

struct look;

/* Looks at keys on a worker and records what it finds. Takes a reference to `keys`. */
struct look *look_start(struct steward *steward, GPtrArray *keys, void (*done)(void *context),
                        void *context);
/* `done` will not run. */
void look_cancel(struct look *look);
