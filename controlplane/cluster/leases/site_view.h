/*
 * What one member knows of its site, and what it has made of that. It belongs to the dealer's
 * thread, which lends it to the control thread once in each round.
 */
#pragma once

#include "controlplane/cluster/leases/range_map.h"
#include "controlplane/cluster/leases/roster.h"
#include "controlplane/cluster/leases/seat.h"

struct portion;

/* A store that is in the configuration, in the ledger, or both. */
struct source {
    uint64_t id;
    struct range_map *map; /* NULL if there is none, or it cannot be read */
    char *trouble;         /* why it cannot be read */
    uint64_t revision;
    int64_t read_ms;    /* 0 if it is to be read before it is used */
    int64_t mapped_ms;  /* when it was last known to have a map */
    int64_t untaken_ms; /* since when some range has waited for whoever has its job, or 0 */

    /* The control thread sets these. */
    bool is_configured;
    bool is_allowed;            /* this member may hold ranges of it */
    bool is_running;            /* here as well as anywhere */
    bool is_settled;            /* the engine holds just what the map says */
    struct range_map *proposal; /* to replace the map, or NULL */
    struct portion *portion;
};

struct site_view {
    const struct hub *hub;
    int64_t lease_ms;
    struct standing standing;
    bool has_config;
    uint64_t config_revision;
    struct roster roster;
    GHashTable *sources; /* struct source by id */
};

struct site_view site_view_new(const struct hub *hub, int64_t lease_ms);
void site_view_free(struct site_view *view);

/* Adds it if it is new. */
struct source *site_view_source(struct site_view *view, uint64_t id);
/* A new list. */
GList *site_view_sources(const struct site_view *view);

/* With a new seat: NATS may have lost its data, and its revisions begun again. */
void site_view_forget(struct site_view *view);
void site_view_hear(struct site_view *view, const struct ledger_entry *stored);

/* The rest block. This one finds the keys of which no news has come. */
bool site_view_survey(struct site_view *view, GError **error);
bool site_view_read(struct site_view *view, struct source *source, GError **error);
/* Takes over `map`, which may be NULL to drop it. If another was quicker, it reads what that wrote.
 */
enum ledger_outcome site_view_write(struct site_view *view, struct source *source,
                                    struct range_map *map, GError **error);

static inline bool site_view_is_ours(const struct site_view *view, const struct range *range)
{
    return range->holder == view->hub->member && range->seat == view->standing.seat;
}
