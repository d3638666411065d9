/* What the operator has set up. Plain values, owned by the control thread; others take copies. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CONFIG_NAME_MAX = 63,
    CONFIG_WORKERS_MAX = 256,
};

struct peer_config {
    char *name;
    char *key;     /* as `spate id` prints it */
    char *address; /* HOST:PORT or [IPv6]:PORT; NULL if the peer dials us */
};

struct store_config {
    char *name;
    uint64_t id; /* random, new with each `store add`; names its rows in the catalog */
    char *location;
    char *identity;
    GStrv accept; /* never NULL; empty for a source */
    bool privileged;
};

struct task_config {
    char *name;
    uint64_t id; /* random, new with each `task add` */
    char *source;
    GStrv targets; /* PEER:STORE, or STORE on this site */
    char *prefix;  /* never NULL, nor are the lists */
    GStrv include;
    GStrv exclude;
    unsigned workers; /* 0: the default */
};

struct config {
    char *site;
    GPtrArray *peers;  /* struct peer_config */
    GPtrArray *stores; /* struct store_config */
    GPtrArray *tasks;  /* struct task_config */
};
