/* Runs each `restore` on a thread and an opening of the store of its own. Calls: control thread. */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/rpc/rpc.h"

enum {
    RESTORES_MAX = 16 /* at once */
};

struct restores;

struct restore_order {
    const char *store;  /* a replica of the configuration */
    const char *prefix; /* a key */
    int64_t at;
    const char *to; /* not yet checked */
};

/* `home` is resolved, and outlives it. */
struct restores *restores_new(struct event_base *base, const char *home);
/* Comes after rpc_close(), which cancels every restore. Waits for their threads. */
void restores_free(struct restores *restores);

/* Takes over the call, whose client cancels the restore by going away. Keeps no other pointer. */
void restores_start(struct restores *restores, const struct config *config,
                    const struct restore_order *order, struct rpc_call *call);
