/* A steward as its own thread sees it. Workers may use `store`, and peek at `catalog`. */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/loop/loop.h"
#include "controlplane/steward/steward.h"

enum {
    BUCKET_WORKERS = 32
};

enum store_state {
    STORE_OPENING, /* not yet checked, or being recovered */
    STORE_READY,
    STORE_MISSING,
};

/*
 * Counts the runs of something that is done again on demand. Whoever needs a run that began after
 * now takes a ticket.
 */
struct rounds {
    uint64_t begun;
    uint64_t ended;
};

static inline uint64_t rounds_ticket(const struct rounds *rounds)
{
    return rounds->begun + 1;
}

static inline bool rounds_served(const struct rounds *rounds, uint64_t ticket)
{
    return rounds->ended >= ticket;
}

struct health {
    enum store_state state;
    char *reason;   /* STORE_MISSING: printable */
    bool is_outage; /* and it is its server that is away, which `wait` waits out */
    uint64_t free_bytes;
    struct rounds checks;
    uint64_t wanted; /* the latest ticket */
    bool needs_recovery;
    unsigned failed_recoveries; /* in a row */
    struct timer timer;
};

struct steward {
    struct steward_host host;
    char *name;
    uint64_t id;
    bool mints; /* a source, or a writable store */
    bool privileged;
    bool stopping;
    uint64_t scan_seconds;

    struct loop *loop;
    struct store *store;
    struct catalog *catalog;
    struct workers *upkeep;    /* checks and syncs, which must not queue behind content */
    struct workers *lookers;   /* scans */
    struct workers *followers; /* looks at what the feed hints, which must not queue behind scans */
    struct workers *hashers;
    struct health health;

    uint64_t durable; /* the oplog is on disk up to here, and no more of it may be offered */
    bool syncing;
    struct job sync;
    uint64_t syncing_to;

    GHashTable *exchanges; /* by tag */
    uint64_t last_tag;

    struct scanner *scanner; /* these two are NULL unless it mints */
    struct follower *follower;
    struct patrol *patrol;         /* in their place, in a replica */
    struct own_writes *own_writes; /* NULL unless it is writable */
    struct holding *holding;       /* NULL unless it is a source in a cluster */
    struct census *census;         /* the same */
    struct losses *losses;         /* the same */
    struct outflow *outflow;
    struct inflow *inflow; /* NULL in a source */

    GQueue sidelines;
    json_t *events;
    uint64_t events_dropped;
    uint64_t read_bytes;
    uint64_t described_to; /* no later number in the oplog has been described for an offer */

    struct {
        uint64_t sender;
        uint64_t key;
        uint64_t message;
    } refused;
};

/* The usual size of a pool. A bucket's workers mostly wait for its server. */
static inline unsigned steward_workers(const struct steward *steward)
{
    return steward->store->is_flat ? BUCKET_WORKERS : workers_default();
}

/* Sees to it that all that is logged becomes durable, and is then offered. */
void steward_sync_oplog(struct steward *steward);
/* A sync has covered the oplog up to `number`. */
void steward_oplog_synced(struct steward *steward, uint64_t number);
