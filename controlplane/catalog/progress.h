/* How far each route has come: at its master, and at its slave. The store's thread. */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/overwrite/message.h"

uint64_t cursor_load(struct catalog *catalog, uint64_t route);
/* Every key up to `number` is durable at the target, or parked. */
void cursor_save(struct catalog *catalog, uint64_t route, uint64_t number);
/* The last number that this history shares with one that the target has been told of. */
uint64_t cursor_shared_with(struct catalog *catalog, const struct positions *positions);
/* Drops the master's rows. */
void route_forget(struct catalog *catalog, uint64_t route);

/* Which part of the oplog one task carries to one target. It outlasts a change of filter. */
struct bounds {
    uint64_t start;      /* the head when the task began: all up to here is history */
    uint64_t started_ns; /* and the time */
    uint64_t route;      /* to which the next two belong */
    uint64_t end;        /* of a task that is only history, once it is done; or 0 */
    uint64_t first_held; /* the first delete that waits to be confirmed, or 0 */
    uint64_t confirmed;  /* deletes up to here are not held */
};

/* False if there are none yet. */
bool bounds_load(struct catalog *catalog, uint64_t id, struct bounds *bounds);
void bounds_save(struct catalog *catalog, uint64_t id, const struct bounds *bounds);
void bounds_forget(struct catalog *catalog, uint64_t id);

/* Every master will offer everything again. */
void positions_forget_all(struct catalog *catalog);
void positions_load(struct catalog *catalog, const char *sender, uint64_t route,
                    struct positions *positions);
/* Adds `declared` to `positions`, and saves them. */
void positions_advance(struct catalog *catalog, const char *sender, uint64_t route,
                       struct positions *positions, const struct position *declared);

/* A set of this many has its sums stored, so that opening it need not walk it. */
enum {
    KEY_SET_LARGE = 4096
};

/* A durable set of a route's keys, each with a reason: those parked, held, superseded or wanted. */
struct key_set {
    struct catalog *catalog;
    enum table table;
    uint64_t route;
    uint64_t count;
    uint64_t bytes;
    uint64_t oldest; /* no later than any member's `since` */
};

struct key_set_member {
    const char *key;
    uint64_t since; /* seconds since 1970 */
    uint64_t bytes;
    const char *reason;
};

/* Returns whether to go on. Must not change the catalog. */
typedef bool member_visitor_fn(void *context, const struct key_set_member *member);

void key_set_open(struct key_set *set, struct catalog *catalog, enum table table, uint64_t route);
/* A key that is a member already keeps its `since`. Returns whether it is new. */
bool key_set_add(struct key_set *set, const struct key_set_member *member);
void key_set_remove(struct key_set *set, const char *key);
bool key_set_has(const struct key_set *set, const char *key);
bool key_set_has_beneath(const struct key_set *set, const char *directory);
/* NULL if it is no member; else for the caller to g_free(). */
char *key_set_reason(const struct key_set *set, const char *key);
void key_set_empty(struct key_set *set);
/* In order, from `after` on, which is left out; NULL for all. */
void key_set_visit(const struct key_set *set, const char *after, member_visitor_fn *visit,
                   void *context);

enum {
    KEY_SET_PAGE = 1024
};

/* The next keys in that order: a page of them, or fewer at the end. */
GPtrArray *key_set_page(const struct key_set *set, const char *after);
