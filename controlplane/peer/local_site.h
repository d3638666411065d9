/* What the parts of this folder know of the site they serve. Control thread only. */
#pragma once

#include "controlplane/peer/peers.h"

#include <openssl/types.h>

struct local_site {
    struct peers_options options; /* with the defaults, and the port that was picked, filled in */
    SSL_CTX *tls;
    const struct public_key *key;
    uint64_t instance;
    uint64_t hellos_sent;
    struct {
        uint64_t unknown_key;
        uint64_t wrong_key;
        uint64_t handshake;
    } refused;
};

static inline void start_timer(struct event *timer, unsigned milliseconds)
{
    evtimer_add(timer, (&(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000}));
}
