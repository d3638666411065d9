/*
 * A keeper looks after one volume on the thread of its ring. It is the mirror's host: it opens the
 * image, exports it while it is served, and brings the lines to the other copies.
 */
#pragma once

#include "controlplane/custodian.h"

struct keeper;
struct nbd_server;

/* What the site lends to a keeper. The callbacks are as a steward's, and run on its thread. */
struct keeper_host {
    struct dataplane *dataplane;
    struct nbd_server *nbd;
    const char *home;
    size_t memory; /* for clients' requests, and for what async replicas lag by */
    void (*wait_ended)(void *context, uint64_t wait, const char *failure);
    void (*stopped)(void *context, struct keeper *keeper);
    void (*events)(void *context, json_t *events);
    const atomic_bool *listening;
    void *context;
};

/* NULL with `error` if it can have no ring. It opens the image once it is configured. */
struct keeper *keeper_start(const struct keeper_host *host, const struct store_config *store,
                            GError **error);

extern const struct custodian_calls keeper_calls;

/* Adds "volume" to the status of a store, or of a target of `task`, that has no keeper. */
void keeper_describe_idle_store(json_t *status, const struct store_config *store);
void keeper_describe_idle_target(json_t *status, const struct task_config *task);
