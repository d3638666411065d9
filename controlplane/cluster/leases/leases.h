/*
 * One member's share of a site's ranges: it stays a member, takes ranges from the work queue,
 * splits them, hands them on and loses them, and tells its engine. It talks to NATS on threads of
 * its own. These calls are the control thread's, and none waits for a server.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/engine_ranges.h"

struct leases;

struct leases_options {
    struct event_base *base;
    const struct hub *hub;
    struct engine *engine;
    struct lease_term *term; /* which it keeps up */
    unsigned lease_seconds;  /* how long this member may be silent; 0: the default */
    /* This member has come to hold, or ceased to hold, the start of a source's keys. */
    void (*leads)(void *context, uint64_t store, bool is_leading);
    void *context;
};

struct leases *leases_start(const struct leases_options *options);
/* Before engine_stop(): it calls the engine and `leads` no more. */
void leases_stop(struct leases *leases);
/*
 * After engine_stop(), when no write is under way, and before the hub's link is closed: hands its
 * ranges back and leaves the site. It waits a few seconds at most for a server that is away.
 */
void leases_free(struct leases *leases);

/*
 * After engine_apply(). Every source has ranges; those of a store that has gone are dropped.
 * Without `has_site_key`, the member takes none of a source that has a target at a peer.
 * `revision` is the configuration's: a member that is behind drops nothing that is newer.
 */
void leases_apply(struct leases *leases, const struct config *config, uint64_t revision,
                  bool has_site_key);

struct member {
    uint64_t id;
    char *name;
};

/* The live members as last heard, this one included: a new array of struct member. */
GArray *leases_members(struct leases *leases);

/*
 * A new object: this member's "id", "name", "state" (working or paused), "reason", and "ranges",
 * the number that it holds by store's name.
 */
json_t *leases_status(struct leases *leases);
