/*
 * Keeps a member's configuration and that in NATS the same. It talks to NATS on a thread of its
 * own. These calls are the control thread's, unless they say.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/config/shared_record.h"

#include <event2/event.h>

struct shared_config;

struct shared_config_options {
    struct event_base *base;
    const struct hub *hub;
    /* Something may have changed: see shared_config_look(). */
    void (*news)(void *context);
    void *context;
};

/* `own` is what the home has. Nothing runs yet, and the hub needs no link yet. */
struct shared_config *shared_config_new(const struct shared_config_options *options,
                                        struct shared_record *own);
/* Waits for the first word from NATS, but only a moment. */
void shared_config_start(struct shared_config *shared);
/* Ends the thread, and runs what shared_config_catch_up() has pending. */
void shared_config_stop(struct shared_config *shared);
/* After the link is closed. */
void shared_config_free(struct shared_config *shared);

/* For nats_link_open(): has it look at NATS now. Any thread. */
void shared_config_wake(void *shared);

/*
 * Returns the last revision that was seen to stand in NATS, to be unreferenced; NULL before the
 * first. `trouble` is set if the last look failed: unless that is an outage, it is for good.
 */
struct shared_record *shared_config_look(struct shared_config *shared, GError **trouble);

/* As cluster_catch_up(). `news` runs before `done`. */
void shared_config_catch_up(struct shared_config *shared, bool is_hurried,
                            void (*done)(void *context), void *context);

/* Makes `next` stand in NATS, if `last` still does. Waits for that, but only a moment. */
bool shared_config_propose(struct shared_config *shared, struct shared_record *last,
                           struct shared_record *next, GError **error);
