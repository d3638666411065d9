/*
 * The hardware addresses of the machines that a port sends to, and when to ask for them. Only
 * sending makes an entry, so nothing that arrives can crowd one out. Times are in milliseconds.
 */
#pragma once

#include "nic/frame.h"

enum {
    NEIGHBOUR_FRESH = 30000, /* after which an address is asked for again, and still used */
    NEIGHBOUR_EXPIRY = 3000, /* of asking in vain, after which it is no longer used */
    NEIGHBOUR_ASK_INTERVAL = 250,
    NEIGHBOUR_PATIENCE = 600, /* for which a first answer is worth waiting */
};

enum neighbour_state {
    NEIGHBOUR_KNOWN,
    NEIGHBOUR_AWAITED,
    NEIGHBOUR_ABSENT,
};

struct neighbour_verdict {
    enum neighbour_state state;
    struct ether_addr hardware; /* if it is known */
    bool ask;                   /* the caller is to send a question now */
};

/* Starts zeroed. A new neighbour displaces the one of its set that was used longest ago. */
struct neighbours {
    struct neighbour {
        struct in6_addr host;
        uint64_t used_at, heard_at, first_asked_at, last_asked_at;
        struct ether_addr hardware;
        bool known, asking;
    } sets[ADDRESS_SETS][ADDRESS_WAYS];
};

struct neighbour_verdict neighbours_find(struct neighbours *neighbours, const struct in6_addr *host,
                                         uint64_t now);
void neighbours_learn(struct neighbours *neighbours, const struct in6_addr *host,
                      const struct ether_addr *hardware, uint64_t now);
