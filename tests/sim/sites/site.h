/* Sites with one store each, and their daemons: what the engine does for a steward, and crashes. */
#pragma once

#include "controlplane/steward/state.h"
#include "tests/sim/sites/disk.h"
#include "tests/sim/sites/plan.h"

/* What a right clock shows at the virtual time 0. */
#define SITES_EPOCH SECONDS(1800000000)

/*
 * One run of a site's daemon. One that is killed is cut off from the network and left with a disk
 * that nobody else sees any more. There it stops in the usual way, which frees its memory.
 */
struct daemon {
    struct site *site;
    struct disk *disk;
    struct database *database;
    struct steward *steward;
    bool is_dead;
    bool is_stopping;
};

struct site {
    int number;
    char name[2];
    struct config *config;
    struct disk *disk;
    struct disk *backup;
    struct daemon *daemon; /* NULL while it is down */
    int64_t clock_error;
    uint64_t last_inode;
    bool user_is_at_work; /* then a directory's time moves with its entries; Spate puts it back */
};

struct sites {
    struct site at[SITES_MAX];
    struct daemon *running; /* whose code this is */
    unsigned daemons;       /* that have not ended, the dead ones too */
    bool calm;              /* faults and users have stopped */
    int64_t last_news;      /* when a tree or an oplog last changed */
};

extern struct sites sites;

enum ending {
    ENDING_STOP,
    ENDING_KILL,
    ENDING_POWER_CUT,
};

enum loss {
    LOSS_CATALOG,
    LOSS_CATALOG_SINCE_BACKUP,
    LOSS_ALL_SINCE_BACKUP,
};

/* Makes the plan's sites, and starts none. */
void sites_begin(void);
/* Runs the world until every daemon has ended. */
void sites_end(void);

/* No two calls give the same time. */
uint64_t site_clock_ns(const struct site *site);

/* Does nothing if the site is up. */
void site_start(struct site *site);
/* The daemon starts again by itself, after a while. Also from within one of its jobs. */
void site_end(struct site *site, enum ending ending);
void site_back_up(struct site *site);
void site_lose(struct site *site, enum loss loss);

/* NULL unless the steward may be called. */
struct steward *site_steward(const struct site *site);

/* What the catalog says of a key, in a site that is up. */
struct record site_record(const struct site *site, int slot);
