/*
 * A daemon as a member of a cluster: what it is made of. Control thread only.
 *
 * It starts on the configuration in its home, and answers commands whether NATS is there or not.
 * It has `joined` once NATS has shown that its home belongs to the site, and that no other daemon
 * runs as the same member. Until then it has no leases and takes no calls.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/engine_ranges.h"
#include "controlplane/rpc/rpc.h"
#include "crypto/site_key.h"

struct settings;

struct cluster_options {
    struct event_base *base;
    const struct nats_address *address;
    const char *home;
    const char *own_key;
    uint16_t port; /* of --listen */
    unsigned lease_seconds;
    struct settings *settings;
    /* It has turned out that this daemon cannot be a member. It must stop. */
    void (*refused)(void *context, const GError *error);
    void *context;
};

struct cluster {
    struct hub hub;
    struct relay *relay;
    struct leases *leases; /* NULL until it has joined */
    struct calls *calls;   /* likewise, and again while the daemon stops */
    bool knows_site;       /* it has joined, now or in an earlier run */
    char *trouble;         /* why the configuration may be behind and cannot be changed; or NULL */

    /* The rest is for cluster.c. */
    struct cluster_options options;
    struct engine *engine;
    rpc_handler_fn *handler;
    void *handler_context;
    struct lease_term term;
    struct membership membership;
    struct shared_config *shared;
    struct shared_record *record; /* of what the settings have */
    char site_key[PUBLIC_KEY_WORD_SIZE];
};

/* Waits a moment for NATS, and brings the settings up to date. The options' pointers outlive it. */
struct cluster *cluster_open(const struct cluster_options *options, GError **error);
/* Before the first cluster_apply(). */
void cluster_enlist(struct cluster *cluster, struct engine *engine);
/* Once the daemon is ready. From here on it may join, and `handler` takes members' calls. */
void cluster_start(struct cluster *cluster, rpc_handler_fn *handler, void *context);
/* Stands in for engine_apply(). */
void cluster_apply(struct cluster *cluster, const struct config *config);

/* These take NULL. The first comes after rpc_close(), before the settings go and the engine stops.
 */
void cluster_stop(struct cluster *cluster);
/* After engine_stop(): hands its ranges back, and ends the webhooks' deliveries. */
void cluster_leave(struct cluster *cluster);
/* After engine_free(). */
void cluster_free(struct cluster *cluster);

/* What keeps a member that has joined from its work, or NULL. */
const char *cluster_warning(const struct cluster *cluster);

/* As peers know the site. It is valid as long as the cluster, and changes in place. */
const char *cluster_site_key(const struct cluster *cluster);
bool cluster_has_site_key(const struct cluster *cluster);

/*
 * A new object, also before it has joined: what leases_status() has, and "warning", which is null
 * or one line for the operator, such as that the site's key must be copied to this member.
 */
json_t *cluster_member_status(const struct cluster *cluster);

/*
 * `done` runs once, later, when the settings have every change that any member made before now; or
 * after a few seconds, if NATS does not say, and much sooner if `is_hurried`. What is still pending
 * at cluster_stop() runs there.
 */
void cluster_catch_up(struct cluster *cluster, bool is_hurried, void (*done)(void *context),
                      void *context);
