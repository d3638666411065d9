/* Finds out afresh how one peer's link stands, within seconds whatever the peer does. */
#pragma once

#include "controlplane/peer/peers.h"
#include "controlplane/probe/pinger.h"

struct sounding {
    char peer[CONFIG_NAME_MAX + 1];
    struct link_diagnosis link;
    bool is_done;

    /* If the link was up. */
    int64_t pinged_at;
    struct pinger *pinger;
    unsigned pongs;
    struct pong quickest;
    char *end; /* why the pings were cut short, or NULL */
};

struct sounding *sounding_new(const char *peer);
void sounding_free(struct sounding *sounding);

/* Call it often, until it returns true. `began_at` is the same each time. */
bool sounding_advance(struct sounding *sounding, const struct wiring *wiring, struct peers *peers,
                      int64_t began_at);

/* Whether the last ping, which fills a datagram, came back too. */
bool sounding_carried_full_packets(const struct sounding *sounding);
