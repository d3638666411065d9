/* Keeps a link to each peer: listens, dials, shakes hands, and dials again. Control thread only. */
#pragma once

#include "controlplane/config/config.h"

#include <event2/event.h>
#include <jansson.h>
#include <sys/socket.h>

struct dataplane;
struct peers;
struct site_key;

struct peers_options {
    struct event_base *base;
    struct dataplane *dataplane;
    const struct site_key *key;
    struct sockaddr_storage listen;
    /* `reason` is NULL once data flows; else printable text that says why it does not. */
    void (*link_changed)(void *context, const char *peer, const char *reason);
    void *context;
};

struct peers *peers_new(const struct peers_options *options, GError **error);
void peers_free(struct peers *peers);

/* Adds, changes and drops links at once. Keeps no pointer. */
void peers_apply(struct peers *peers, const struct config *config);

/* Sets "peers" in `status`, and "refused": handshakes and packets turned away, by cause. */
void peers_status(struct peers *peers, json_t *status);
