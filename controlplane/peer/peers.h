/* Keeps a link to each peer: listens, dials, shakes hands, and dials again. Control thread only. */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/peer/diagnosis.h"

#include <event2/event.h>
#include <jansson.h>
#include <sys/socket.h>

struct dataplane;
struct peers;
struct site_key;

struct peers_options {
    struct event_base *base; /* made after evthread_use_pthreads() */
    struct dataplane *dataplane;
    const struct site_key *key;
    struct sockaddr_storage listen;
    uint64_t member; /* of a cluster, which gives it a link of its own to each peer; or 0 */
    const char *member_name;
    unsigned handshake_timeout_ms; /* 0: the default */
    /*
     * `reason` is NULL once data flows; else printable text that says why it does not. Runs when a
     * peer is added or removed, inside peers_apply(), and whenever its reason changes. It must not
     * call back here.
     */
    void (*link_changed)(void *context, const char *peer, const char *reason);
    void *context;
};

/* Listens, and makes the process ignore SIGPIPE. What the options point to must outlive it. */
struct peers *peers_new(const struct peers_options *options, GError **error);
/* Cuts every link, without calling `link_changed`. Takes NULL. */
void peers_free(struct peers *peers);

/* The TCP port, which is worth asking for if `listen` had port 0. */
uint16_t peers_port(const struct peers *peers);

/* Adds, changes and drops links at once, to match a valid configuration. Keeps no pointer. */
void peers_apply(struct peers *peers, const struct config *config);

/* After site_key_rotate(): ends all that rests on the old key, and dials with the new one. */
void peers_renew_key(struct peers *peers, const struct config *config);

/* Sets "peers" in `status`, "refused" (handshakes and packets turned away) and "port_drops". */
void peers_status(struct peers *peers, json_t *status);

/* False, with `diagnosis` untouched, if there is no such peer. */
bool peers_diagnose(const struct peers *peers, const char *name, struct link_diagnosis *diagnosis);
