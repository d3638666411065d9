/*
 * A steward looks after one store on a thread of its own: it keeps the catalog, scans, runs the
 * tasks that send from the store and lands what is sent to it. It moves no content; workers do.
 * These calls are the control thread's.
 */
#pragma once

#include "controlplane/catalog/database.h"
#include "controlplane/config/config.h"
#include "controlplane/overwrite/message.h"
#include "dataplane/stream.h"

#include <jansson.h>

struct membership;
struct sample;
struct steward;

/* What the site lends to a steward. The callbacks run on the steward's thread. */
struct steward_host {
    struct database *database;
    struct dataplane *dataplane;
    /* `failure` is NULL or printable, and is valid during the call. */
    void (*wait_ended)(void *context, uint64_t wait, const char *failure);
    /* After steward_stop(): steward_free() will not wait long now. */
    void (*stopped)(void *context, struct steward *steward);
    /* Takes over an array of events; only while `listening`. */
    void (*events)(void *context, json_t *events);
    const atomic_bool *listening;
    void *context;
    const struct membership *membership; /* NULL in a single daemon; see membership.h */
};

struct steward *steward_start(const struct steward_host *host, const struct store_config *store);

/* `share_memory` bounds the content that is held for targets that lag a little. */
void steward_configure(struct steward *steward, const struct config *config, size_t share_memory);

/* Takes over a stream from a sender that the store accepts. */
void steward_admit(struct steward *steward, struct stream *stream, const char *sender,
                   const struct greeting *greeting);
void steward_count_refused_sender(struct steward *steward);

void steward_link_up(struct steward *steward, const char *peer);

/* In a replica the scan has what was changed by hand mended. */
void steward_rescan(struct steward *steward);
void steward_confirm_deletes(struct steward *steward, const char *task);
/* NULL for a key that is not known. */
json_t *steward_stat(struct steward *steward, const char *key);
/* Adds the first keys by name, and those that changed last. */
void steward_sample(struct steward *steward, struct sample *sample);

/* Waits for one of the store's tasks, or for all of them if `task` is NULL. */
void steward_begin_wait(struct steward *steward, uint64_t wait, const char *task);
void steward_cancel_wait(struct steward *steward, uint64_t wait);

/* Ends waits with `reason`, closes streams, and lets landings finish. No call but free follows. */
void steward_stop(struct steward *steward, const char *reason);
void steward_free(struct steward *steward);
