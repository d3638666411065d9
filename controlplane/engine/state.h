/* What the engine's files share. The control thread owns it; other threads send letters. */
#pragma once

#include "controlplane/custodian.h"
#include "controlplane/engine.h"
#include "controlplane/engine/limits.h"
#include "controlplane/store/key_range.h"

/* A store's custodian, and what it was started with. */
struct post {
    const struct custodian_calls *calls;
    void *custodian;
    uint64_t store;
    struct store_config *options;
    bool stopping;
    struct config *brief; /* the store and its tasks, as it was last told them; or NULL */
    size_t share_memory;  /* the same */
};

struct engine {
    char *home;
    char *catalog_path;
    size_t memory;
    struct database *database; /* NULL while it cannot be opened again */
    char *catalog_failure;     /* while it is set, no steward starts */
    bool is_catalog_damaged;   /* that failure lasts until the catalog is moved away */
    bool is_catalog_new;       /* until that has been said */
    struct event *reopener;
    struct dataplane *dataplane;
    struct nbd_server *nbd;
    char *nbd_path;
    char *ring_failure; /* why the last keeper could not start */
    struct event *restarter;
    const struct membership *membership; /* NULL in a single daemon */
    GHashTable *ledgers;                 /* what it has leased, by a source's id */
    char *suspension;
    struct config *config;
    struct limits *limits;
    GPtrArray *posts;
    GHashTable *link_reasons;
    GHashTable *waits;    /* by number */
    GHashTable *orders;   /* the same */
    GHashTable *held;     /* ids of stores */
    GHashTable *released; /* the same */
    uint64_t last_number;
    atomic_bool listening;
    void (*listener)(void *context, json_t *events);
    void *listener_context;
    probe_arrival_fn *admit_probe;
    void *probe_context;
    bool stopping;

    GAsyncQueue *mail; /* from other threads */
    struct event *postman;
};

struct letter {
    void (*read)(struct engine *engine, const struct letter *letter);
    void *subject;
    uint64_t number;
    char *text;
    GBytes *bytes;
};

/* Any thread. The letter's text and bytes are freed once it is read. */
void mail_send(struct engine *engine, struct letter letter);
void mail_read(struct engine *engine, struct letter *letter);
void mail_read_all(evutil_socket_t unused, short events, void *context);

/* NULL if the store, which may be NULL, is not running. */
struct post *posts_find(const struct engine *engine, const struct store_config *store);
/* The same by name, and with an error. */
const struct post *posts_require(const struct engine *engine, const char *store, GError **error);
/* Why a store that is not running cannot start; NULL if that is a moment's matter. */
const char *posts_obstacle(const struct engine *engine, const struct store_config *store);
/* Starts and stops custodians as the configuration and the catalog's health demand. */
void posts_reconcile(struct engine *engine);
void posts_restart(evutil_socket_t unused, short events, void *context);
bool posts_open_catalog(struct engine *engine, const struct config *config, GError **error);
void posts_reopen_catalog(evutil_socket_t unused, short events, void *context);

/* Tells a custodian that has just started what the member has leased. */
void ranges_brief(struct engine *engine, const struct post *post);
void ranges_drop_removed(struct engine *engine);
void ranges_free_ledger(void *data);

/* A store may have started, or never will. */
void orders_begin_waiting(struct engine *engine);

/* Any thread: one store's part of a wait has ended. */
void waits_report(void *context, uint64_t wait, const char *failure);
/* No wait that is under way can vouch for these keys of a source any more. */
void waits_lose_keys(struct engine *engine, uint64_t store, const struct key_range *keys);
void waits_free_one(void *data);
