/* The keys that a target has and its source seems to lack: see stock.h. The steward's thread. */
#pragma once

#include "controlplane/catalog/progress.h"
#include "controlplane/steward/state.h"

struct surplus {
    struct target *target;
    struct key_set keys;
    uint64_t held;  /* more of them, whose deletes are minted and held already */
    uint64_t named; /* all that the target has, wanted or not */
    GPtrArray *page;
    struct look *look;
    int error;
    void (*done)(void *context, int error);
    void *context;
};

void surplus_open(struct surplus *surplus, struct target *target);
/* Stops whatever is under way, and forgets all keys. */
void surplus_empty(struct surplus *surplus);

/* The target has named a key, after it had settled the oplog up to `settled`. */
void surplus_consider(struct surplus *surplus, const char *key, uint64_t settled);
/* Looks at each key, and mints the deletes. `done` may run within this call. */
void surplus_delete(struct surplus *surplus, void (*done)(void *context, int error), void *context);
