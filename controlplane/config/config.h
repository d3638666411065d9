/* What the operator has set up. Plain values, owned by the control thread; others take copies. */
#pragma once

#include "controlplane/store/store.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CONFIG_NAME_MAX = 63,
    CONFIG_TOKEN_LENGTH = 64,
    CONFIG_WORKERS_MAX = 256,
    CONFIG_PEERS_MAX = 256,
    CONFIG_STORES_MAX = 256,
    CONFIG_TASKS_MAX = 1024,
    CONFIG_TARGETS_MAX = 256,              /* of one task */
    CONFIG_PATH_MAX = 4095,                /* bytes in a location, a prefix or a pattern */
    CONFIG_PATTERNS_MAX = 100000,          /* in one list */
    CONFIG_WILDCARD_BYTES_MAX = 16 * 1024, /* in those of a list's patterns that have wildcards */
    CONFIG_DAYS_MAX = 3650,                /* between scans, or of history */
    CONFIG_PERIODS_MAX = 100000,           /* in a replica's history */
    CONFIG_KEEP_EVERY_SECONDS = 3600,      /* the default */
    CONFIG_MIN_COPIES = 2,                 /* the default */
};

enum feed_choice {
    FEED_AUTO, /* fanotify where permitted, else inotify */
    FEED_FANOTIFY,
    FEED_INOTIFY,
    FEED_NONE,
    FEED_MINIO,
    FEED_WEBHOOK,
    FEED_MONGODB,
    FEED_NATS,
};

enum task_scope {
    SCOPE_ALL,
    SCOPE_HISTORY,
    SCOPE_LIVE,
};

enum compress_choice {
    COMPRESS_AUTO, /* while the link is the limit */
    COMPRESS_ON,
    COMPRESS_OFF,
};

struct peer_config {
    char *name;
    char *key;     /* as `spate id` prints it */
    char *address; /* HOST:PORT or [IPv6]:PORT; NULL if the peer dials us */
    char *limit;   /* as schedule_parse() reads it, or NULL */
};

struct store_config {
    char *name;
    uint64_t id; /* random, new with `store add` and `reset`; names its rows in the catalog */
    char *location;
    char *identity;
    struct bucket_access access;
    char *token;        /* of its webhook, once that has been asked for; a secret */
    char *token_sha256; /* in its place, where another member of a cluster made it */
    GStrv accept;       /* never NULL; empty for a source */
    bool writable;      /* it accepts, and its own changes travel too */
    bool discarding;    /* a replica in which `demote --discard` has not finished */
    bool privileged;
    enum feed_choice feed;       /* not of a replica */
    char *feed_url;              /* of FEED_MONGODB and FEED_NATS; it holds no secret */
    uint64_t scan_seconds;       /* 0: the default */
    uint64_t keep_seconds;       /* not of a source; 0: only deleted content, for a day */
    uint64_t keep_every_seconds; /* 0: an hour */
    uint64_t size;               /* of a volume; 0: as it is */
    bool overwrite;              /* only while a volume is being added or reset: never stored */
};

static inline bool config_is_replica(const struct store_config *store)
{
    return store->accept[0] && !store->writable;
}

/* Borrows the strings of `store`. */
struct store_options config_store_options(const struct store_config *store);

struct task_config {
    char *name;
    uint64_t id;         /* random, new with each `task add` */
    uint64_t started_ns; /* by the wall clock, at `task add`; 0 if that is not known */
    char *source;
    GStrv targets; /* PEER:STORE, or STORE on this site */
    char *prefix;  /* never NULL, nor are the lists */
    GStrv include;
    GStrv exclude;
    char *limit;      /* as a peer's */
    unsigned workers; /* 0: the default */
    enum task_scope only;
    enum compress_choice compress;
    bool deletes;
    bool paused;
    bool async;          /* of a volume: writes do not wait for its targets */
    unsigned min_copies; /* of a volume's sync task, the primary included; 0: the default */
};

struct config {
    char *site;
    GPtrArray *peers;  /* struct peer_config */
    GPtrArray *stores; /* struct store_config */
    GPtrArray *tasks;  /* struct task_config */
};

/* With no peer, store or task. */
struct config *config_new(const char *site);
struct config *config_copy(const struct config *config);
void config_free(struct config *config);

typedef struct config owned_config;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_config, config_free)

/* The entry of that name among a configuration's peers, stores or tasks; or NULL. */
void *config_find(const GPtrArray *entries, const char *name);
/* NULL if that store was removed or reset. */
struct store_config *config_find_store(const struct config *config, uint64_t id);
