/*
 * One configured peer: which handshake becomes its link, and why it has none. A cluster has a link
 * for each member, and is up while one is.
 */
#pragma once

#include "controlplane/peer/handshake.h"

enum {
    PEER_LINKS_MAX = 1024
};

struct peer;

/* Reports the peer as down, and dials it if it has an address. `config` must be valid. */
struct peer *peer_new(struct local_site *site, const struct peer_config *config);

/* Cuts the link for `reason`, which the other site is told. Reports nothing. */
void peer_free(struct peer *peer, const char *reason);

const char *peer_name(const struct peer *peer);
const struct public_key *peer_key(const struct peer *peer);

/* Whether `config` has this peer's name and key. */
bool peer_matches(const struct peer *peer, const struct peer_config *config);

/* A link that was dialled at another address is cut. NULL for none. */
void peer_set_address(struct peer *peer, const char *address);

/* The peer has dialled and greeted. Returns whether the handshake was taken, as the new link. */
bool peer_take_call(struct peer *peer, struct handshake *handshake);

/* The peer dialled and was refused. */
void peer_call_refused(struct peer *peer, const char *reason);

/* Someone was refused who may have been this peer. */
void peer_stranger_refused(struct peer *peer, const char *reason);

/* The data plane's word on a link, which may be one that is gone. `reason` is NULL if confirmed. */
void peer_link_event(struct peer *peer, uint64_t connection_id, const char *reason);

json_t *peer_status(const struct peer *peer);
void peer_diagnose(const struct peer *peer, struct link_diagnosis *diagnosis);
